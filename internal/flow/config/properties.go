package config

import (
	"strconv"
	"strings"
	"unicode/utf16"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/yamlfile"
)

// FileName is the properties file that is read from beside a definition.
const FileName = "application.properties"

// ParseProperties reads a Java properties file. An error is a yamlfile.Problems.
func ParseProperties(name string, raw []byte, lim limits.Limits) (map[string]string, error) {
	text, err := yamlfile.Text(name, raw, lim)
	if err != nil {
		return nil, err
	}
	properties := map[string]string{}
	lines := strings.Split(string(text), "\n")
	for i := 0; i < len(lines); i++ {
		at := yamlfile.Position{Line: i + 1, Column: 1}
		line := strings.TrimLeft(lines[i], blanks)
		if line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		for ; continues(line) && i+1 < len(lines); i++ {
			line = line[:len(line)-1] + strings.TrimLeft(lines[i+1], blanks)
		}
		writtenKey, writtenValue := splitEntry(line)
		key, keyOK := unescape(writtenKey)
		text, textOK := unescape(writtenValue)
		if !keyOK || !textOK {
			return nil, yamlfile.Problems{yamlfile.NewProblem(name, at, `\u is not followed by four hexadecimal digits`, `write a backslash as \\`)}
		}
		properties[key] = text
	}
	return properties, nil
}

const blanks = " \t\f"

func continues(line string) bool { return (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1 }

func splitEntry(line string) (key, text string) {
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' {
			i++
		} else if strings.ContainsRune("=:"+blanks, rune(line[i])) {
			text = strings.TrimLeft(line[i:], blanks)
			if text != "" && (text[0] == '=' || text[0] == ':') {
				text = strings.TrimLeft(text[1:], blanks)
			}
			return line[:i], text
		}
	}
	return line, ""
}

func unescape(text string) (string, bool) {
	var units []uint16
	runes := []rune(text)
	for i := 0; i < len(runes); i++ {
		r := runes[i]
		if r == '\\' && i+1 < len(runes) {
			i++
			r = runes[i]
			if at := strings.IndexRune("tnrf", r); at >= 0 {
				r = rune("\t\n\r\f"[at])
			} else if r == 'u' {
				code, err := strconv.ParseUint(string(runes[i+1:min(i+5, len(runes))]), 16, 16)
				if err != nil || i+4 >= len(runes) {
					return "", false
				}
				units, i = append(units, uint16(code)), i+4
				continue
			}
		}
		units = utf16.AppendRune(units, r)
	}
	return string(utf16.Decode(units)), true
}
