package synth

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"text/template"

	chart "helm.sh/helm/v4/pkg/chart/v2"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/yamlfile"
)

const (
	tplGuard = "sluiceCheckedText"
	// mostFrames is far more than a chart needs, and far less than overflows the stack.
	mostFrames = 5000
	// longestRange bounds the lists of numbers that a template may ask for.
	longestRange = 1_000_000
)

var errEndlessTpl = errors.New("tpl calls itself without end; look for a value that renders itself")

// guardFunctions gives a slip, such as a value that refers to itself, an
// error with a place. Without them it would only run out of memory.
func guardFunctions(lim limits.Limits) template.FuncMap {
	untilStep := func(start, stop, step int) ([]int, error) {
		numbers := []int{}
		for i := start; step > 0 && i < stop || step < 0 && i > stop; i += step {
			if numbers = append(numbers, i); len(numbers) > longestRange {
				return nil, fmt.Errorf("the range has more than %d numbers", longestRange)
			}
		}
		return numbers, nil
	}
	return template.FuncMap{
		"untilStep": untilStep,
		"until": func(count int) ([]int, error) {
			if count < 0 {
				return untilStep(0, count, -1)
			}
			return untilStep(0, count, 1)
		},
		"repeat": func(count int, text string) (string, error) {
			if text != "" && limits.Size(count) > lim.SynthesisSize/limits.Size(len(text)) {
				return "", outputTooLarge(lim)
			}
			return strings.Repeat(text, count), nil
		},
		tplGuard: func(text string) (string, error) {
			if runtime.Callers(mostFrames, make([]uintptr, 1)) > 0 {
				return "", errEndlessTpl
			}
			return guardTpl(text), nil
		},
	}
}

func guardTemplates(loaded *chart.Chart) {
	for _, file := range loaded.Templates {
		file.Data = []byte(guardTpl(string(file.Data)))
	}
	for _, dependency := range loaded.Dependencies() {
		guardTemplates(dependency)
	}
}

// actionToken splits what is between {{ and }}: comments, strings, the end, words, and single other characters.
var actionToken = regexp.MustCompile("^(?s:/\\*.*?\\*/|\"(?:[^\"\\\\]|\\\\.)*\"|`[^`]*`|'(?:[^'\\\\]|\\\\.)*'|}}|[\\pL\\pN_.$]+|\\s+|.)")

// guardTpl turns each `tpl TEXT` into `tpl (guard TEXT)`. Helm bounds the
// recursion of include but not that of tpl, and tpl itself cannot be replaced.
func guardTpl(source string) string {
	if !strings.Contains(source, "tpl") {
		return source
	}
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(source, "{{")
		out.WriteString(text)
		if !found {
			return out.String()
		}
		out.WriteString("{{")
		source = guardAction(&out, rest)
	}
}

// guardAction copies one action, and returns what follows it.
func guardAction(out *strings.Builder, source string) string {
	var open []int // The depth in parentheses of each guard whose argument has not ended.
	depth, afterTpl := 0, false
	for source != "" {
		token := actionToken.FindString(source)
		source = source[len(token):]
		isSpace := strings.TrimSpace(token) == ""
		ends := isSpace || token == ")" || token == "|" || token == "}}"
		if ends && len(open) > 0 && open[len(open)-1] == depth {
			out.WriteByte(')')
			open = open[:len(open)-1]
		}
		if afterTpl && !ends && token != "-" {
			out.WriteString("(" + tplGuard + " ")
			open = append(open, depth)
		}
		afterTpl = token == "tpl" || afterTpl && isSpace
		out.WriteString(token)
		switch token {
		case "(":
			depth++
		case ")":
			depth--
		case "}}":
			return source
		}
	}
	return ""
}

var templatePlace = regexp.MustCompile(`^(?:(?:parse|execution) error (?:at|in) \(|template: )?([^\s():]+):(\d+)(?::(\d+))?\)?:?\s*`)

// templateError places Helm's error in the checkout, and hides the guard.
func (r *rendering) templateError(loaded *chart.Chart, err error) error {
	message := strings.Join(strings.Fields(strings.ReplaceAll(err.Error(), "("+tplGuard+" ", "(")), " ")
	name, at := r.Path, yamlfile.Position{}
	if place := templatePlace.FindStringSubmatch(message); place != nil {
		name, message = r.chartFileName(loaded, place[1]), message[len(place[0]):]
		at.Line, _ = strconv.Atoi(place[2])
		if column, err := strconv.Atoi(place[3]); err == nil {
			at.Column = column + 1
		}
	}
	if strings.Contains(message, errEndlessTpl.Error()) {
		message = errEndlessTpl.Error()
	}
	return yamlfile.Problems{yamlfile.NewProblem(name, at, message, "")}
}
