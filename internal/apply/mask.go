package apply

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/plan"
)

// shortestMasked leaves out values such as "1", which would garble every message.
const shortestMasked = 4

// Mask hides, in a message, the values of the Secrets among objects, both plain
// and in base64. Servers and programs quote their input when they fail.
func Mask(message string, objects ...*unstructured.Unstructured) string {
	var values []string
	for _, object := range objects {
		ref, isPatch := plan.RefOf(object)
		switch {
		case ref.IsSecret() && isPatch:
			field, _, _ := unstructured.NestedFieldNoCopy(object.Object, "patch", "ops")
			ops, _ := field.([]any)
			for _, op := range ops {
				fields, _ := op.(map[string]any)
				values = appendValues(values, fields["value"])
			}
		case ref.IsSecret():
			values = appendValues(appendValues(values, object.Object["data"]), object.Object["stringData"])
		}
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range values {
		if len(value) >= shortestMasked {
			message = strings.ReplaceAll(message, value, plan.Redacted)
		}
	}
	return message
}

func appendValues(values []string, node any) []string {
	switch typed := node.(type) {
	case map[string]any:
		for _, inner := range typed {
			values = appendValues(values, inner)
		}
	case int64:
		values = append(values, strconv.FormatInt(typed, 10))
	case string:
		values = append(values, typed, base64.StdEncoding.EncodeToString([]byte(typed)))
		if decoded, err := base64.StdEncoding.DecodeString(typed); err == nil {
			typed = string(decoded)
		}
		// A Secret may hold a whole file, of which a message quotes one line or one setting.
		for line := range strings.Lines(typed) {
			_, setting, _ := strings.Cut(line, ": ")
			values = append(values, strings.TrimSpace(line), strings.Trim(setting, "\"' \r\n"))
		}
	}
	return values
}
