package expr

import (
	"math"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	tokenEnd tokenKind = iota
	tokenSymbol
	tokenName
	tokenLiteral
)

type token struct {
	kind   tokenKind
	text   string
	value  Value
	offset int
}

func (t token) is(symbol string) bool { return t.kind == tokenSymbol && t.text == symbol }

// Longer symbols come first, so that "<=" is not read as "<".
var symbols = []string{"==", "!=", "<=", ">=", "&&", "||", "(", ")", "[", "]", ",", "!", "<", ">", "*"}

var keywords = map[string]Value{
	"null": {}, "true": Bool(true), "false": Bool(false),
	"NaN": Number(math.NaN()), "Infinity": Number(math.Inf(1)),
}

var legalName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)

// lex reads source[start:end]. Offsets refer to the whole source, so that an
// error inside a template points at its place there.
func lex(source string, start, end int) ([]token, error) {
	var tokens []token
	var previous token
	for offset := start; ; offset += len(previous.text) {
		rest := strings.TrimLeftFunc(source[offset:end], unicode.IsSpace)
		offset = end - len(rest)
		if rest == "" {
			return append(tokens, token{kind: tokenEnd, offset: end}), nil
		}
		next, ok := readToken(rest, previous)
		if !ok {
			return nil, errorAt(Lexing, source, offset, "unexpected %q; %s", next.text, lexingRemedy(next.text))
		}
		next.offset = offset
		tokens, previous = append(tokens, next), next
	}
}

func readToken(rest string, previous token) (token, bool) {
	for _, symbol := range symbols {
		if strings.HasPrefix(rest, symbol) {
			return token{kind: tokenSymbol, text: symbol}, true
		}
	}
	hasProperties := previous.kind == tokenName || previous.is(")") || previous.is("]") || previous.is("*")
	switch first := rest[0]; {
	case first == '\'':
		return readString(rest)
	case first == '.' && hasProperties:
		return token{kind: tokenSymbol, text: "."}, true
	case strings.IndexByte("+-.0123456789", first) >= 0:
		text := readWord(rest, "()[],!<>=&|")
		number := parseNumber(text)
		return token{kind: tokenLiteral, text: text, value: Number(number)}, !math.IsNaN(number)
	}
	text := readWord(rest, "()[],!<>=&|.")
	if value, found := keywords[text]; found && !previous.is(".") {
		return token{kind: tokenLiteral, text: text, value: value}, true
	}
	return token{kind: tokenName, text: text}, legalName.MatchString(text)
}

// readWord takes one character, and then all up to a space or a boundary.
func readWord(rest, boundaries string) string {
	_, first := utf8.DecodeRuneInString(rest)
	length := strings.IndexFunc(rest[first:], func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(boundaries, r)
	})
	if length < 0 {
		return rest
	}
	return rest[:first+length]
}

func readString(rest string) (token, bool) {
	for i := 1; i < len(rest); i++ {
		switch {
		case strings.HasPrefix(rest[i:], "''"):
			i++
		case rest[i] == '\'':
			return token{kind: tokenLiteral, text: rest[:i+1], value: String(strings.ReplaceAll(rest[1:i], "''", "'"))}, true
		}
	}
	return token{text: rest}, false
}

func lexingRemedy(text string) string {
	switch first := text[:1]; first {
	case "'":
		return "close the string with '"
	case `"`:
		return "strings take single quotes"
	case "=", "&", "|":
		return "the operator is " + first + first
	case "$":
		return "${{ }} cannot be used inside an expression"
	default:
		return "it is not a name, number or operator, and text needs single quotes"
	}
}
