package command_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"sluice.dev/sluice/internal/actions/command"
)

func TestParse(t *testing.T) {
	type properties = map[string]string
	for line, want := range map[string]command.Command{
		"::endgroup::":                           {Name: "endgroup", Properties: properties{}},
		"  ::Set-Output name=a::b::c":            {Name: "set-output", Properties: properties{"name": "a"}, Data: "b::c"},
		"::error title=a%2Cb=c,endLine=2::%250A": {Name: "error", Properties: properties{"title": "a,b=c", "endline": "2"}, Data: "%0A"},
		"##[warning file=a;line=1]x%5D":          {Name: "warning", Properties: properties{"file": "a", "line": "1"}, Data: "x]"},
		"say ::error::x":                         {},
		"::error":                                {},
		"::::":                                   {},
	} {
		if got, found := command.Parse(line); found != (want.Name != "") || !cmp.Equal(got, want) {
			t.Errorf("%q: got %+v, want %+v", line, got, want)
		}
	}
}

func TestParseFile(t *testing.T) {
	got, err := command.ParseFile("a=b=c\n\nd=x<<y\ne<<E=F\nf=1\n\n E=F\nE=F\nempty<<E\nE\nlast=")
	want := []command.Pair{{Name: "a", Value: "b=c"}, {Name: "d", Value: "x<<y"}, {Name: "e", Value: "f=1\n\n E=F"}, {Name: "empty"}, {Name: "last"}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
	for content, want := range map[string]string{"a=1\nsecret": "line 2 is neither", "=secret": "no name", "a<<E\nsecret": "never ends", "a<<\n": "neither"} {
		if _, err := command.ParseFile(content); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: got %v, want %q and no content", content, err, want)
		}
	}
}

func checkCommandRoundTrip(t *testing.T, title, data string) {
	inData := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A")
	inProperty := strings.NewReplacer(":", "%3A", ",", "%2C")
	got, _ := command.Parse("::error title=" + inProperty.Replace(inData.Replace(title)) + ",line=1::" + inData.Replace(data))
	if got.Properties["title"] != title || got.Data != data {
		t.Errorf("title %q and data %q came back as %+v", title, data, got)
	}
}

func checkFileRoundTrip(t *testing.T, value string) {
	end := strings.Repeat("E", len(value)+1)
	got, err := command.ParseFile("a<<" + end + "\n" + value + "\n" + end + "\nb=1\n")
	if want := []command.Pair{{Name: "a", Value: value}, {Name: "b", Value: "1"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("%q came back as %q, %v", value, got, err)
	}
}

// checkLines writes text in chunks, and joins the pieces of long lines again.
func checkLines(t *testing.T, text string, chunk int) {
	var got string
	lines := command.Lines{Max: 5, Emit: func(line string, continued bool) {
		if len(line) > 5 {
			t.Errorf("%q is too long", line)
		}
		if continued {
			got = strings.TrimSuffix(got, "\n")
		}
		got += line + "\n"
	}}
	for piece := range slices.Chunk([]byte(text), chunk) {
		_, _ = lines.Write(piece)
	}
	lines.Flush()
	want := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if want != "" && !strings.HasSuffix(want, "\n") {
		want += "\n"
	}
	if got != want {
		t.Errorf("%q in chunks of %d gave %q", text, chunk, got)
	}
}

func TestAnyTextSurvivesCommandsFilesAndChunks(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pieces := []string{"a", "E", " ", "\n", "\r", "%", "%0A", "%25", "::", ",", "=", "<<", "é", "\xff"}
	text := func() (out string) {
		for range random.IntN(16) {
			out += pieces[random.IntN(len(pieces))]
		}
		return out
	}
	for range 3000 {
		checkCommandRoundTrip(t, text(), text())
		checkFileRoundTrip(t, text())
		checkLines(t, text(), 1+random.IntN(7))
	}
}

func FuzzParse(f *testing.F) {
	f.Add("::error a=b::c", "##[x y=z;]w")
	f.Fuzz(func(t *testing.T, line, other string) {
		if parsed, found := command.Parse(line); found == (parsed.Name == "") {
			t.Errorf("%q gave %+v, %v", line, parsed, found)
		}
		checkCommandRoundTrip(t, line, other)
		checkLines(t, line, 1+len(other))
	})
}

func FuzzParseFile(f *testing.F) {
	f.Add("a=b\nc<<E\nd\nE\n")
	f.Fuzz(func(t *testing.T, content string) {
		pairs, _ := command.ParseFile(content)
		for _, pair := range pairs {
			if pair.Name == "" || strings.Contains(pair.Name, "\n") || !strings.Contains(content, pair.Value) {
				t.Errorf("%q gave %q", content, pair)
			}
		}
		checkFileRoundTrip(t, content)
	})
}
