package command

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
)

// Format is the value of an -o flag. Empty is the form for people.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

// OutputFlag adds -o.
func OutputFlag(cmd *cobra.Command) *Format {
	format := new(Format)
	cmd.Flags().VarP(format, "output", "o", "output format: json or yaml")
	OfferValues(cmd, "output", string(JSON), string(YAML))
	return format
}

// OfferValues has the shell complete a flag's value.
func OfferValues(cmd *cobra.Command, flag string, values ...string) {
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // fails only for an absent flag
}

func (f *Format) String() string { return string(*f) }

// Type names the flag's value in help.
func (*Format) Type() string { return "format" }

// Set takes the flag's value.
func (f *Format) Set(text string) error {
	if !slices.Contains([]Format{JSON, YAML}, Format(text)) {
		return errors.New("use json or yaml")
	}
	*f = Format(text)
	return nil
}

// Print writes a command's one result for programs.
func Print[T any](w io.Writer, format Format, result T) error {
	if format == YAML {
		return printYAML(w, result)
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

// PrintItem writes one of several results: a line of JSON, or a YAML document.
func PrintItem[T any](w io.Writer, format Format, item T) error {
	if format == JSON {
		return json.NewEncoder(w).Encode(item)
	}
	if _, err := io.WriteString(w, "---\n"); err != nil {
		return err
	}
	return printYAML(w, item)
}

// printYAML goes by way of JSON, so that both formats have the same fields.
func printYAML[T any](w io.Writer, result T) error {
	text, err := json.Marshal(result)
	if err != nil {
		return err
	}
	var tree any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return err
	}
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	return errors.Join(encoder.Encode(withExactScalars(tree)), encoder.Close())
}

// withExactScalars keeps every digit of a number, and quotes the text that the encoder would put in a block that cannot be read back.
func withExactScalars(value any) any {
	switch typed := value.(type) {
	case json.Number:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: typed.String()}
	case string:
		if typed != "" && (typed[0] == '\t' || typed[0] == '\n' || typed[0] == ' ') {
			return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: typed}
		}
	case []any:
		for i, item := range typed {
			typed[i] = withExactScalars(item)
		}
	case map[string]any:
		for key, item := range typed {
			typed[key] = withExactScalars(item)
		}
	}
	return value
}
