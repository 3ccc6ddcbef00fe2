package expr

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/registry"
	"github.com/theory/jsonpath/spec"

	"sluice.dev/sluice/internal/flow/value"
)

const (
	quotedPattern  = `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`
	placePattern   = `[@$]\w*(?:\.[\w-]+|\.?\[(?:-?\d+|` + quotedPattern + `)\])*`
	listPattern    = `\[(?:` + quotedPattern + `|[^\[\]'"])*\]`
	operandPattern = placePattern + `|` + quotedPattern + `|` + listPattern + `|-?\d[\d.]*|true|false|null`
)

var (
	quotedText = regexp.MustCompile(quotedPattern)
	// wordOperation also matches quoted strings, so that what is inside them is passed over.
	wordOperation = regexp.MustCompile(`(` + operandPattern + `)\s+((?i:in|nin|subsetof|anyof|noneof|contains|size|empty))\s+(` + operandPattern + `)|` + quotedPattern)
	tailCall      = regexp.MustCompile(`\.(\w+)\(\s*(-?\d*)\s*\)$`)
)

// operators are the filter operators that Jayway writes as words.
var operators = map[string]func(left, right any) bool{
	"in":  func(left, right any) bool { return holds(right, left) },
	"nin": func(left, right any) bool { return !holds(right, left) },
	"subsetof": func(left, right any) bool {
		return bothLists(left, right) && !anyOf(left, func(item any) bool { return !holds(right, item) })
	},
	"anyof": func(left, right any) bool { return anyOf(left, func(item any) bool { return holds(right, item) }) },
	"noneof": func(left, right any) bool {
		return bothLists(left, right) && !anyOf(left, func(item any) bool { return holds(right, item) })
	},
	"contains": func(left, right any) bool {
		text, isText := left.(string)
		part, isPart := right.(string)
		return isText && isPart && strings.Contains(text, part) || holds(left, right)
	},
	"size":  func(left, right any) bool { return lengthOf(left) != nil && value.Equal(lengthOf(left), right) },
	"empty": func(left, right any) bool { return lengthOf(left) != nil && value.Equal(lengthOf(left) == 0, right) },
}

func anyOf(list any, test func(any) bool) bool {
	items, _ := list.([]any)
	return slices.ContainsFunc(items, test)
}

func holds(list, wanted any) bool {
	return anyOf(list, func(item any) bool { return value.Equal(item, wanted) })
}

func bothLists(a, b any) bool { return value.Kind(a) == "array" && value.Kind(b) == "array" }

func lengthOf(v any) any {
	switch v := v.(type) {
	case []any:
		return len(v)
	case value.Object:
		return len(v)
	case string:
		return len([]rune(v))
	}
	return nil
}

// pathParser knows each operator as a function op_NAME, and list(), which stands for an array literal.
var pathParser = func() *jsonpath.Parser {
	functions := registry.New()
	register := func(name string, result spec.FuncType, arity int, call func(arguments []any) spec.PathValue) {
		check := func(arguments []spec.FuncExprArg) error {
			if len(arguments) != arity || slices.ContainsFunc(arguments, func(a spec.FuncExprArg) bool { return !a.ConvertsTo(spec.FuncValue) }) {
				return fmt.Errorf("takes %d single values", arity)
			}
			return nil
		}
		_ = functions.Register(name, result, check, func(given []spec.PathValue) spec.PathValue { // it only refuses a name that is taken
			arguments := make([]any, len(given))
			for i, argument := range given {
				if found := spec.ValueFrom(argument); found != nil {
					arguments[i] = found.Value()
				}
				if literal, isLiteral := arguments[i].(int64); isLiteral {
					arguments[i] = int(literal)
				}
			}
			return call(arguments)
		})
	}
	for name, test := range operators {
		register("op_"+name, spec.FuncLogical, 2, func(arguments []any) spec.PathValue { return spec.Logical(test(arguments[0], arguments[1])) })
	}
	register("list", spec.FuncValue, 1, func(arguments []any) spec.PathValue {
		list, _ := value.Decode([]byte(value.Text(arguments[0]))) // asOperand has read it once
		return spec.Value(list)
	})
	return jsonpath.NewParser(jsonpath.WithRegistry(functions))
}()

// operatorsAsCalls rewrites `a in b` and its kin as the function calls that the RFC allows.
func operatorsAsCalls(source string) string {
	return wordOperation.ReplaceAllStringFunc(source, func(written string) string {
		groups := wordOperation.FindStringSubmatch(written)
		if groups[2] == "" {
			return written
		}
		return fmt.Sprintf("op_%s(%s,%s)", strings.ToLower(groups[2]), asOperand(groups[1]), asOperand(groups[3]))
	})
}

// asOperand leaves a malformed list as it is, for the parser to refuse.
func asOperand(written string) string {
	if written[0] != '[' {
		return written
	}
	list := quotedText.ReplaceAllStringFunc(written, func(text string) string {
		if text[0] == '"' {
			return text
		}
		return `"` + strings.NewReplacer(`\\`, `\\`, `\'`, `'`, `\"`, `\"`, `"`, `\"`).Replace(text[1:len(text)-1]) + `"`
	})
	if !json.Valid([]byte(list)) {
		return written
	}
	return "list(" + string(value.Encode(list)) + ")"
}

const someNumbers = `map(numbers) | if . == [] then error("there are no numbers to work on") end | `

// tailFunctions gives, in jq, the functions that may end a path.
var tailFunctions = map[string]string{
	"length": `if type == "array" or type == "object" or type == "string" then length else null end`,
	"sum":    someNumbers + `add`,
	"min":    someNumbers + `min`,
	"max":    someNumbers + `max`,
	"avg":    someNumbers + `add / length`,
	"stddev": someNumbers + `(add / length) as $mean | map(pow(. - $mean; 2)) | add / length | sqrt`,
	"keys":   `if type == "object" then keys else null end`,
	"first":  `first`,
	"last":   `last`,
}

// cutTail splits off a function that ends a path. The program is nil when there is none.
func cutTail(source string) (string, *jqProgram, error) {
	groups := tailCall.FindStringSubmatch(source)
	if groups == nil {
		return source, nil, nil
	}
	body := tailFunctions[strings.Replace(groups[1], "size", "length", 1)]
	if index, err := strconv.Atoi(groups[2]); groups[1] == "index" && err == nil {
		body = fmt.Sprintf(".[%d]", index)
	} else if body == "" || groups[2] != "" {
		return "", nil, errors.New(groups[0][1:] + " is not one of length(), size(), sum(), min(), max(), avg(), stddev(), keys(), first(), last() and index(N)")
	}
	tail, err := compileJQ(body, func(string) bool { return false })
	return strings.TrimSuffix(source, groups[0]), tail, err
}
