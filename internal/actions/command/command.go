// Package command reads what steps tell the runner: workflow commands in
// their output, and environment files.
package command

import "strings"

// Command is a line such as `::warning file=a.go,line=3::Unused value`.
type Command struct {
	// Name and the keys of Properties are in lower case.
	Name       string
	Properties map[string]string
	Data       string
}

var (
	dataEscapes     = strings.NewReplacer("%0D", "\r", "%0A", "\n", "%25", "%")
	propertyEscapes = strings.NewReplacer("%0D", "\r", "%0A", "\n", "%3A", ":", "%2C", ",", "%25", "%")
	legacyEscapes   = strings.NewReplacer("%0D", "\r", "%0A", "\n", "%3B", ";", "%5D", "]", "%25", "%")
)

// Parse reads a line in the form of a command, or in the older form
// `##[name key=value;]data`. The caller decides whether the name is known.
func Parse(line string) (Command, bool) {
	line = strings.TrimLeft(line, " \t")
	if rest, found := strings.CutPrefix(line, "::"); found {
		return parse(rest, "::", ",", propertyEscapes, dataEscapes)
	}
	if rest, found := strings.CutPrefix(line, "##["); found {
		return parse(rest, "]", ";", legacyEscapes, legacyEscapes)
	}
	return Command{}, false
}

func parse(text, end, separator string, inProperty, inData *strings.Replacer) (Command, bool) {
	head, data, closed := strings.Cut(text, end)
	name, properties, _ := strings.Cut(head, " ")
	if !closed || name == "" {
		return Command{}, false
	}
	command := Command{Name: strings.ToLower(name), Properties: map[string]string{}, Data: inData.Replace(data)}
	for property := range strings.SplitSeq(strings.TrimSpace(properties), separator) {
		if key, value, _ := strings.Cut(property, "="); key != "" && value != "" {
			command.Properties[strings.ToLower(strings.TrimSpace(key))] = inProperty.Replace(value)
		}
	}
	return command, true
}
