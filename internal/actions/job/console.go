package job

import (
	"cmp"
	"fmt"
	"strings"

	"sluice.dev/sluice/internal/actions/command"
	"sluice.dev/sluice/internal/actions/mask"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/limits"
)

const (
	// maxLine is where a line is cut in two. It leaves room for a command that sets the largest output.
	maxLine = int(2 * limits.MiB)
	// maxAnnotations holds for each level in a job. Further ones reach only the log.
	maxAnnotations = 20
	maxAnnotation  = int(4 * limits.KiB)
)

// console is a job's log. All text passes through its masks and counts towards its limit.
type console struct {
	runner *runner
	stream *mask.Stream
	// plain takes text that is not read as commands.
	plain       *command.Lines
	step        int
	size        limits.Size
	annotations []report.Annotation
	counts      map[report.Level]int
	// fatal is the limit at which the job was stopped.
	fatal error
}

func newConsole(r *runner) *console {
	c := &console{runner: r, counts: map[report.Level]int{}}
	c.stream = mask.NewStream(&r.masks, func(line string) { r.host.Log(r.spec.Key, c.step, line) })
	c.plain = &command.Lines{Max: maxLine, Emit: func(line string, _ bool) { c.print(line) }}
	return c
}

func (c *console) startStep(number int) {
	c.flush()
	c.step = number
}

func (c *console) flush() {
	c.plain.Flush()
	c.stream.Flush()
}

// charge counts a line, and reports whether the log has room for it.
func (c *console) charge(line string) bool {
	limit := c.runner.host.Limits.LogSize
	if c.size += limits.Size(len(line) + 1); c.size > limit {
		c.abort(limits.Exceeded("the job's log", limit, limits.LogSizeFlag))
	}
	return c.fatal == nil
}

// abort stops the job in a way that continue-on-error cannot forgive.
func (c *console) abort(cause error) {
	if c.fatal == nil {
		c.fatal = cause
		c.stream.Line("Error: " + cause.Error())
		c.runner.stop(cause)
	}
}

func (c *console) print(text string) {
	if c.charge(text) {
		c.show(text)
	}
}

// show writes text that was charged already.
func (c *console) show(text string) {
	for line := range strings.SplitSeq(text, "\n") {
		c.stream.Line(line)
	}
}

func (c *console) annotate(annotation report.Annotation) {
	place := annotation.File
	if place != "" && annotation.Line > 0 {
		place += fmt.Sprintf(":%d", annotation.Line)
	}
	annotation.Level = cmp.Or(annotation.Level, report.Notice)
	text := strings.ToUpper(string(annotation.Level[:1])) + string(annotation.Level[1:]) + ": "
	for _, part := range []string{place, annotation.Title} {
		if part != "" {
			text += part + ": "
		}
	}
	c.print(text + annotation.Message)
	if c.counts[annotation.Level]++; c.counts[annotation.Level] > maxAnnotations {
		return
	}
	for _, field := range []*string{&annotation.Message, &annotation.Title, &annotation.File} {
		*field = shorten(c.runner.masks.Apply(*field), maxAnnotation)
	}
	annotation.Job = c.runner.spec.Key
	c.annotations = append(c.annotations, annotation)
}
