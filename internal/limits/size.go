package limits

import (
	"errors"
	"math"
	"strconv"
	"strings"
)

// Size is a number of bytes. As a flag it takes values such as 512KiB.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << 10
	MiB Size = 1 << 20
	GiB Size = 1 << 30
)

var units = []struct {
	suffix string
	size   Size
}{{"GiB", GiB}, {"MiB", MiB}, {"KiB", KiB}, {"Gi", GiB}, {"Mi", MiB}, {"Ki", KiB}, {"B", 1}}

func (s Size) String() string {
	for _, unit := range units {
		if s != 0 && s%unit.size == 0 {
			return strconv.FormatInt(int64(s/unit.size), 10) + " " + unit.suffix
		}
	}
	return "0 B"
}

// Set parses a flag's value.
func (s *Size) Set(text string) error {
	scale := Size(1)
	for _, unit := range units {
		if number, found := strings.CutSuffix(text, unit.suffix); found {
			text, scale = number, unit.size
			break
		}
	}
	count, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil || count <= 0 || count > math.MaxInt64/int64(scale) {
		return errors.New("use a positive whole number of bytes, KiB, MiB or GiB, such as 16MiB")
	}
	*s = Size(count) * scale
	return nil
}

// Type names the flag's value in help text.
func (*Size) Type() string { return "size" }
