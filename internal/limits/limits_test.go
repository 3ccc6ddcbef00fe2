package limits_test

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"sluice.dev/sluice/internal/limits"
)

func TestSizeReadsUnitsAndRefusesTheRest(t *testing.T) {
	for text, want := range map[string]limits.Size{"1": 1, "512B": 512, "16MiB": 16 << 20, "16 MiB": 16 << 20, "2Gi": 2 << 30, "3KiB": 3 << 10} {
		var got limits.Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("%q: got %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "-1", "1.5MiB", "MiB", "16MB", "9223372036854775807GiB"} {
		if err := new(limits.Size).Set(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestACommandOffersOnlyTheLimitsThatItNames(t *testing.T) {
	chosen := limits.Default()
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	chosen.AddFlags(flags, limits.FileSizeFlag)
	if err := flags.Parse([]string{"--max-file-size=1KiB"}); err != nil || chosen.FileSize != limits.KiB {
		t.Errorf("got %v, %v", chosen.FileSize, err)
	}
	if flags.Lookup(string(limits.LogSizeFlag)) != nil {
		t.Error("a limit that was not named has a flag")
	}
}

func TestNoLimitCanBeZeroOrNegative(t *testing.T) {
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	new(limits.Default()).AddFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		for _, text := range []string{"0", "-1", "-1s"} {
			if flag.Name != string(limits.AllowedHostsFlag) && flag.Value.Set(text) == nil {
				t.Errorf("--%s takes %s", flag.Name, text)
			}
		}
	})
}

func TestARefusalNamesTheLimitAndItsFlag(t *testing.T) {
	message := limits.Exceeded("big.yaml", 16*limits.MiB, limits.FileSizeFlag).Error()
	for _, want := range []string{"big.yaml", "16 MiB", "--max-file-size"} {
		if !strings.Contains(message, want) {
			t.Errorf("%q lacks %q", message, want)
		}
	}
}
