package kit

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Shorten fits an object's name into limit characters. A name that is cut ends
// in a hash of the whole, so that two long names stay different.
func Shorten(name string, limit int) string {
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	suffix := "-" + hex.EncodeToString(sum[:5])
	return strings.TrimRight(name[:limit-len(suffix)], "-.") + suffix
}

// LabelValue fits an object's name into a label's value.
func LabelValue(name string) string { return Shorten(name, validation.DNS1123LabelMaxLength) }
