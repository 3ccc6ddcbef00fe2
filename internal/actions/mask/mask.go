// Package mask hides secrets in text.
package mask

import (
	"encoding/base64"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Hidden stands in for a secret.
const Hidden = "***"

// minEncoded is the shortest secret whose encoded forms are hidden too. Those
// of a shorter one would match ordinary text.
const minEncoded = 6

// maxOverlapped is the longest secret that is searched for within itself, and
// across lines. Both cost the square of its length.
const maxOverlapped = 4096

// Set is a growing set of secrets. Its zero value is empty, and it is safe for concurrent use.
type Set struct {
	mu      sync.RWMutex
	secrets []string
	forms   []string
	known   map[string]bool
}

// Add hides each secret, each of its lines, and its JSON, URL and Base64 encodings.
func (s *Set) Add(secrets ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known = map[string]bool{}
	}
	for _, secret := range secrets {
		before := len(s.forms)
		for _, form := range formsOf(secret) {
			if form = strings.TrimSpace(form); form != "" && !s.known[form] {
				s.known[form] = true
				s.forms = append(s.forms, form)
			}
		}
		if len(s.forms) > before {
			s.secrets = append(s.secrets, secret)
		}
	}
}

func formsOf(secret string) []string {
	if strings.TrimSpace(secret) == "" {
		return nil
	}
	forms := append(strings.FieldsFunc(secret, func(r rune) bool { return r == '\n' || r == '\r' }), secret)
	var quoted strings.Builder
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(secret) // a string always encodes
	forms = append(forms, strings.TrimSuffix(quoted.String()[1:], "\"\n"))
	if len(secret) < minEncoded {
		return forms
	}
	forms = append(forms, url.QueryEscape(secret), strings.ReplaceAll(url.QueryEscape(secret), "+", "%20"),
		base64.StdEncoding.EncodeToString([]byte(secret)))
	// Inside longer text, such as user:password, a secret can start at any of three alignments.
	for shift := range 3 {
		rest := secret[shift:]
		forms = append(forms, base64.RawStdEncoding.EncodeToString([]byte(rest))[:len(rest)*4/3])
	}
	return forms
}

// Secrets returns what was added, so that another Set can take over.
func (s *Set) Secrets() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Clone(s.secrets)
}

// Len returns the number of secrets.
func (s *Set) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.secrets)
}

// snapshot is safe to read without the lock, since forms only grows.
func (s *Set) snapshot() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.forms
}

// Apply replaces every secret in text. Secrets that overlap become one mask.
func (s *Set) Apply(text string) string { return hide(text, 0, find(text, 0, s.snapshot())) }

// Holds reports whether text contains a secret.
func (s *Set) Holds(text string) bool {
	return slices.ContainsFunc(s.snapshot(), func(form string) bool { return strings.Contains(text, form) })
}

// span is a range of positions in a stream of text.
type span struct{ start, end int }

// find locates the forms in text, which starts at position base.
func find(text string, base int, forms []string) []span {
	var spans []span
	for _, form := range forms {
		for from := 0; ; {
			index := strings.Index(text[from:], form)
			if index < 0 {
				break
			}
			found := span{base + from + index, base + from + index + len(form)}
			if last := len(spans) - 1; from > 0 && spans[last].end >= found.start {
				spans[last].end = found.end
			} else {
				spans = append(spans, found)
			}
			if from += index + 1; len(form) > maxOverlapped {
				from += len(form) - 1
			}
		}
	}
	return spans
}

// hide masks the parts of text, which starts at position base, that spans cover.
func hide(text string, base int, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var out strings.Builder
	done := 0
	for _, covered := range spans {
		start, end := max(covered.start-base, 0), min(covered.end-base, len(text))
		if start >= end || end <= done {
			continue
		}
		if start > done || done == 0 {
			out.WriteString(text[done:start])
			out.WriteString(Hidden)
		}
		done = end
	}
	out.WriteString(text[done:])
	return out.String()
}
