package cli

import (
	"regexp"
	"strings"

	"sluice.dev/sluice/internal/cli/term"
)

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellWord quotes text for a command that the user is invited to paste.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(term.Text(text), "'", `'\''`) + "'"
}
