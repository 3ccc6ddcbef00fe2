package command

import (
	"fmt"
	"strings"
)

// Pair is one entry of GITHUB_OUTPUT, GITHUB_ENV or GITHUB_STATE.
type Pair struct{ Name, Value string }

// ParseFile reads entries of the forms `name=value` and `name<<END`, lines, `END`.
// An error names the line but does not quote it, since it may be part of a secret.
func ParseFile(content string) ([]Pair, error) {
	var pairs []Pair
	lines := strings.Split(strings.TrimPrefix(content, "\ufeff"), "\n")
	for index := 0; index < len(lines); index++ {
		line, number := lines[index], index+1
		if line == "" {
			continue
		}
		name, value, assigned := strings.Cut(line, "=")
		if !assigned || strings.Contains(name, "<<") {
			var delimiter string
			if name, delimiter, _ = strings.Cut(line, "<<"); delimiter == "" {
				return nil, fmt.Errorf("line %d is neither name=value nor name<<DELIMITER; a value of several lines needs the second form", number)
			}
			for index++; index < len(lines) && lines[index] != delimiter; {
				index++
			}
			if index == len(lines) {
				return nil, fmt.Errorf("the value that starts on line %d never ends; put its delimiter on a line of its own", number)
			}
			value = strings.Join(lines[number:index], "\n")
		}
		if name == "" {
			return nil, fmt.Errorf("line %d has no name; write name=value", number)
		}
		pairs = append(pairs, Pair{Name: name, Value: value})
	}
	return pairs, nil
}
