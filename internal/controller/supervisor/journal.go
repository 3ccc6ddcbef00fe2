package supervisor

import (
	"slices"
	"strings"
	"sync"
	"time"

	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/runlog"
)

// journal follows one execution: it writes the log, and keeps the log's end and the state of each job.
type journal struct {
	log     *runlog.Writer
	attempt int
	// changed holds a token while there is progress that the status does not show.
	changed chan struct{}

	mu          sync.Mutex
	jobs        []report.Job
	positions   map[string]int
	console     []byte
	consoleSize int
}

func newJournal(log *runlog.Writer, attempt, consoleSize int) *journal {
	return &journal{log: log, attempt: attempt, consoleSize: consoleSize, changed: make(chan struct{}, 1), positions: map[string]int{}}
}

func (j *journal) observer() report.Observer {
	return report.Observer{Job: j.onJob, Step: j.onStep, Log: j.onLine}
}

func (j *journal) job(key string) *report.Job {
	if _, known := j.positions[key]; !known {
		j.positions[key] = len(j.jobs)
		j.jobs = append(j.jobs, report.Job{Key: key, Name: key, Progress: report.Progress{Status: report.Running}})
	}
	return &j.jobs[j.positions[key]]
}

func (j *journal) signal() {
	select {
	case j.changed <- struct{}{}:
	default:
	}
}

func (j *journal) onJob(event report.Job) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job := j.job(event.Key)
	job.Name, job.Needs, job.Progress = event.Name, event.Needs, event.Progress
	j.signal()
}

func stepIndex(steps []report.Step, number int) int {
	for i, step := range slices.Backward(steps) {
		if step.Number == number {
			return i
		}
	}
	return -1
}

func (j *journal) onStep(jobKey string, event report.Step) {
	j.mu.Lock()
	defer j.mu.Unlock()
	job := j.job(jobKey)
	if at := stepIndex(job.Steps, event.Number); at >= 0 {
		job.Steps[at] = event
	} else {
		job.Steps = append(job.Steps, event)
	}
	j.signal()
}

func (j *journal) onLine(jobKey string, step int, line string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	stream := runlog.Stream{Attempt: j.attempt, Job: jobKey, Step: step}
	if position, known := j.positions[jobKey]; known && step > 0 {
		if at := stepIndex(j.jobs[position].Steps, step); at >= 0 {
			stream.StepName = j.jobs[position].Steps[at].Name
		}
	}
	j.log.Write(stream, line)
	j.console = append(append(j.console, line...), '\n')
	if excess := len(j.console) - j.consoleSize; excess > j.consoleSize {
		j.console = append(j.console[:0], j.console[excess:]...)
	}
}

// tail is the end of the log, cut on a character boundary.
func (j *journal) tail() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.ToValidUTF8(string(j.console[max(0, len(j.console)-j.consoleSize):]), "")
}

func (j *journal) snapshot() []report.Job {
	j.mu.Lock()
	defer j.mu.Unlock()
	jobs := slices.Clone(j.jobs)
	for i := range jobs {
		jobs[i].Steps = slices.Clone(jobs[i].Steps)
	}
	return jobs
}

// cutShort is the snapshot of an execution that gave no report: what was under way did not finish.
func (j *journal) cutShort(now time.Time) []report.Job {
	end := func(progress *report.Progress) {
		if !progress.Status.Finished() {
			progress.Status, progress.Finished = report.Cancelled, now
		}
	}
	jobs := j.snapshot()
	for i := range jobs {
		end(&jobs[i].Progress)
		for k := range jobs[i].Steps {
			end(&jobs[i].Steps[k].Progress)
		}
	}
	return jobs
}
