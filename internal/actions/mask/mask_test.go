package mask_test

import (
	"encoding/base64"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"sluice.dev/sluice/internal/actions/mask"
)

func stream(set *mask.Set, lines ...string) (masked []string) {
	s := mask.NewStream(set, func(line string) { masked = append(masked, line) })
	for _, line := range lines {
		s.Line(line)
	}
	s.Flush()
	return masked
}

func TestApply(t *testing.T) {
	var set mask.Set
	set.Add("abcd", "cdef", "", "  ", `p@ss "word"`, "one\n  two")
	for text, want := range map[string]string{
		"x abcd y abcd":         "x *** y ***",
		"abcdef":                "***",
		"abc  def":              "abc  def",
		`"p@ss \"word\""`:       `"***"`,
		"p%40ss%20%22word%22 x": "*** x",
		"two, then one":         "***, then ***",
	} {
		if got := set.Apply(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestASecretIsHiddenInBase64AtEveryAlignment(t *testing.T) {
	var set mask.Set
	set.Add("correct-horse")
	for _, before := range []string{"", "a", "ab", "abc"} {
		if encoded := base64.StdEncoding.EncodeToString([]byte(before + "correct-horse!")); !set.Holds(encoded) {
			t.Errorf("%s is not masked", encoded)
		}
	}
}

func TestAStreamHoldsBackOnlyALineThatMayStartASecret(t *testing.T) {
	var set mask.Set
	set.Add("password123")
	var got []string
	s := mask.NewStream(&set, func(line string) { got = append(got, line) })
	s.Line("plain")
	s.Line("tests pass")
	if !slices.Equal(got, []string{"plain"}) {
		t.Errorf("emitted %q before the next line", got)
	}
	s.Line("x \x1b[31mpass\x1b[mword123")
	if want := []string{"plain", "tests pass", "x ***"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestASecretIsHiddenWhereverLinesBreakIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string, length int) string {
		text := make([]byte, length)
		for index := range text {
			text[index] = letters[random.IntN(len(letters))]
		}
		return string(text)
	}
	for range 2000 {
		secret, before, after := word("ABC", 4+random.IntN(20)), word("xy ", random.IntN(8)), word("xy ", random.IntN(8))
		var set mask.Set
		set.Add(secret)
		var lines []string
		for rest := before + secret + after; rest != ""; {
			length := min(1+random.IntN(12), len(rest))
			lines, rest = append(lines, rest[:length]), rest[length:]
		}
		masked := stream(&set, lines...)
		shown := strings.ReplaceAll(strings.Join(masked, ""), mask.Hidden, "")
		// Up to three characters at the start of a wrapped secret have left before it can be known.
		leaked := strings.TrimSuffix(strings.TrimPrefix(shown, before), after)
		if len(masked) != len(lines) || len(leaked) > 3 || !strings.HasPrefix(secret, leaked) {
			t.Fatalf("secret %s: %q became %q", secret, lines, masked)
		}
	}
}
