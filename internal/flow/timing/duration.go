// Package timing reads the durations and schedules of workflow definitions.
package timing

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	day  = 24 * time.Hour
	year = 365 * day
	// longest keeps every deadline inside what nanoseconds since 1970 can hold.
	longest = 100 * year
)

// notation is a way to write a duration: each group of the pattern counts one unit.
type notation struct {
	pattern *regexp.Regexp
	units   []time.Duration
}

func amounts(suffixes ...string) string {
	var pattern string
	for _, suffix := range suffixes {
		pattern += `(?:(\d+(?:[.,]\d+)?)` + suffix + `)?`
	}
	return pattern
}

var notations = []notation{
	// The standard's own examples put weeks and days after the T.
	{
		regexp.MustCompile(`^P` + amounts("Y", "M", "W", "D") + `(?:T` + amounts("W", "D", "H", "M", "S") + `)?$`),
		[]time.Duration{year, 30 * day, 7 * day, day, 7 * day, day, time.Hour, time.Minute, time.Second},
	},
	// Kogito also takes 1m30s.
	{
		regexp.MustCompile(`^` + amounts("D", "H", "M", "S", "MS") + `$`),
		[]time.Duration{day, time.Hour, time.Minute, time.Second, time.Millisecond},
	},
}

// ParseDuration reads an ISO 8601 duration such as PT30S, or one such as 30s.
// A month counts as 30 days and a year as 365.
func ParseDuration(text string) (time.Duration, error) {
	for _, notation := range notations {
		groups := notation.pattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
		if groups == nil || strings.Join(groups[1:], "") == "" {
			continue
		}
		var total float64
		for i, unit := range notation.units {
			amount, _ := strconv.ParseFloat(strings.Replace(groups[i+1], ",", ".", 1), 64) // an absent unit counts 0
			total += amount * float64(unit)
		}
		if total > float64(longest) {
			return 0, fmt.Errorf("the duration %q is over 100 years", text)
		}
		return time.Duration(total + 0.5), nil
	}
	return 0, fmt.Errorf("%q is not an ISO 8601 duration such as PT30S or P2DT3H", text)
}
