package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"sluice.dev/sluice/internal/actions/command"
	"sluice.dev/sluice/internal/actions/expr"
	"sluice.dev/sluice/internal/actions/report"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/sandbox"
)

const (
	// maxSummary bounds the summary of a job.
	maxSummary = 1 * limits.MiB
	// maxVariable is the longest name=value that Linux passes to a program.
	maxVariable = 128*limits.KiB - 1
	// maxEntries bounds what one step may set, all environment files together.
	maxEntries = 10_000
)

// runProcess runs a step's program, and takes in its commands and environment files, also when it fails.
func (r *runner) runProcess(ctx context.Context, f *frame, argv []string, env map[string]string, dir string) error {
	for _, name := range environmentFiles {
		if !r.blank[name] {
			if err := r.createFile(environmentFile(name), ""); err != nil {
				return err
			}
		}
	}
	output := r.console.listen(f, strings.EqualFold(env[unsecureCommands], "true"))
	err := r.spawn(ctx, argv, env, dir, output, output)
	output.close()
	if err != nil && output.firstError != "" {
		err = fmt.Errorf("%w: %s", err, output.firstError)
	}
	return cmp.Or(err, output.failure, r.readFiles(f))
}

func (r *runner) createFile(inside, content string) error {
	files, err := r.folders.open()
	if err != nil {
		return err
	}
	const onlyNew = os.O_WRONLY | os.O_CREATE | os.O_EXCL // so that no link or pipe of a step's is opened
	file, err := files.Root.OpenFile(inside, onlyNew, 0o644)
	if errors.Is(err, fs.ErrExist) && files.Root.RemoveAll(inside) == nil {
		file, err = files.Root.OpenFile(inside, onlyNew, 0o644)
	}
	if err != nil {
		return fmt.Errorf("preparing the step: %w", err)
	}
	if content != "" {
		_, err = file.WriteString(content)
	}
	return errors.Join(err, file.Close())
}

func (r *runner) spawn(ctx context.Context, argv []string, env map[string]string, dir string, stdout, stderr io.Writer) error {
	if _, err := r.folders.open(); err != nil {
		return err
	}
	granted := []string{workDir, tmpDir}
	process := sandbox.Command{
		Argv: argv, Dir: dir, Writable: []string{r.folders.abs(workDir), r.folders.abs(tmpDir)}, Temp: r.folders.abs(tmpDir),
		ReadOnly: r.host.ReadOnly, Network: r.spec.Network, Stdout: stdout, Stderr: stderr,
		MaxMemory: r.spec.Memory, MaxProcesses: r.spec.Processes, Grace: r.host.Grace,
	}
	if r.spec.Plan != nil {
		granted, process.ReadOnly = append(granted, inputDir), append(slices.Clip(process.ReadOnly), r.folders.abs(inputDir))
	}
	for name, value := range env {
		if len(name)+len(value) >= int(maxVariable) || strings.ContainsRune(name+value, 0) {
			return fmt.Errorf("variable %.60s holds a NUL byte or is over the system's limit of 128 KiB; pass it in a file", name)
		}
		process.Env = append(process.Env, name+"="+value)
	}
	slices.Sort(process.Env)
	if err := r.folders.intact(granted...); err != nil {
		return err
	}
	if inside, found := strings.CutPrefix(dir, r.folders.dir+"/"); found {
		if _, err := r.folders.files.Root.Stat(inside); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("working directory %s does not exist; create it in an earlier step, or add actions/checkout", strings.TrimPrefix(inside, workspaceDir+"/"))
		}
	}
	code, err := r.host.Sandbox.Run(ctx, process)
	if err == nil && code != 0 {
		return fmt.Errorf("exit code %d", code)
	}
	return err
}

func (r *runner) readFiles(f *frame) error {
	var errs []error
	for _, name := range environmentFiles {
		info, err := os.Lstat(r.folders.abs(environmentFile(name)))
		if r.blank[name] = err == nil && info.Mode().IsRegular() && info.Size() == 0; r.blank[name] {
			continue
		}
		content, err := r.folders.files.Read(environmentFile(name), r.host.Limits.FileSize)
		if err == nil && len(content) > 0 {
			err = r.takeFile(f, name, string(content))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, fmt.Errorf("GITHUB_%s: %w", strings.ToUpper(name), err))
		}
	}
	return errors.Join(errs...)
}

func (r *runner) takeFile(f *frame, name, content string) error {
	switch name {
	case summaryFile:
		if len(r.summary)+len(content) > int(maxSummary) {
			r.console.annotate(report.Annotation{Level: report.Warning, Message: fmt.Sprintf("a step summary was dropped: the job's is over the limit of %v", maxSummary)})
		} else {
			r.summary += r.masks.Apply(strings.TrimSuffix(content, "\n")) + "\n"
		}
		return nil
	case pathFile:
		for line := range strings.Lines(content) {
			if err := r.assign(f, pathFile, "", strings.TrimRight(line, "\r\n")); err != nil {
				return err
			}
		}
		return nil
	}
	pairs, err := command.ParseFile(content)
	for _, pair := range pairs {
		if err := r.assign(f, name, pair.Name, pair.Value); err != nil {
			return err
		}
	}
	return err
}

// assign stores one entry of an environment file, or of the command that does the same.
func (r *runner) assign(f *frame, file, name, value string) error {
	if f.assigned++; f.assigned > maxEntries {
		return fmt.Errorf("the step is over the limit of %d outputs, variables and paths; write them to a file instead", maxEntries)
	}
	switch {
	case file == pathFile:
		r.addPath(value)
	case name == "":
		return errors.New("the command has no name; add name=...")
	case file == outputFile:
		// Output names ignore case, so a later value must replace one that is spelled differently.
		if first, found := f.spelling[strings.ToLower(name)]; found {
			name = first
		}
		f.spelling[strings.ToLower(name)] = name
		f.outputs.Set(name, expr.String(value))
	case file == stateFile:
		f.state[name] = value
	case strings.EqualFold(name, "NODE_OPTIONS"):
		r.console.annotate(report.Annotation{Level: report.Error, Message: "NODE_OPTIONS cannot be set for later steps; set it under env"})
	default:
		r.env.Set(name, expr.String(value))
	}
	return nil
}

func (r *runner) addPath(dir string) {
	if dir != "" {
		r.paths = slices.Insert(slices.DeleteFunc(r.paths, func(other string) bool { return other == dir }), 0, dir)
	}
}
