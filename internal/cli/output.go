package cli

import (
	"encoding/json"
	"io"

	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/cli/command"
)

// printAs writes a result for programs.
func printAs[T any](w io.Writer, format command.Format, result T) error {
	if format == command.YAML {
		text, err := yaml.Marshal(result)
		if err == nil {
			_, err = w.Write(text)
		}
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
