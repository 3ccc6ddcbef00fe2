package progress

import (
	"strings"
	"testing"
	"time"

	"sluice.dev/sluice/internal/timeline"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func displayAt(now *time.Time, width int) (*Display, *strings.Builder) {
	var out strings.Builder
	return &Display{out: &out, width: func() int { return width }, now: func() time.Time { return *now }, printed: map[string]bool{}}, &out
}

func TestAPipeGetsEachStepOnceAndHearsOfSlowOnes(t *testing.T) {
	now := noon
	display, out := displayAt(&now, 0)
	step := timeline.Step{Key: "a", Group: "build", Title: "test \x1b[2J", State: timeline.Running, Start: noon}
	display.Show(step)
	now = noon.Add(slowStep)
	display.Show(step)
	display.Show(step)
	step.State, step.End, step.Detail = timeline.Failed, noon.Add(4*time.Second), "exit 1\nand more"
	display.Show(step)
	display.Show(step)
	want := `…    3.0s  build       test \x1b[2J` + "\n" + `✗    4.0s  build       test \x1b[2J: exit 1` + "\n"
	if out.String() != want {
		t.Errorf("got\n%swant\n%s", out, want)
	}
}

func TestATerminalRedrawsWhatRunsWithoutWrapping(t *testing.T) {
	now := noon
	display, out := displayAt(&now, 40)
	display.Show(timeline.Step{Key: "a", Group: "build", Title: strings.Repeat("long ", 30), State: timeline.Running, Start: noon})
	if line := strings.TrimSuffix(out.String(), "\n"); len([]rune(line)) >= 40 || !strings.Contains(line, "long") {
		t.Errorf("drew %q", line)
	}
	out.Reset()
	display.Show()
	if out.String() != "\x1b[A\x1b[2K" {
		t.Errorf("erased with %q", out)
	}
}
