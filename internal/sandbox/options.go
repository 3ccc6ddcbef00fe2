package sandbox

import (
	"errors"

	"github.com/spf13/pflag"

	"sluice.dev/sluice/internal/limits"
)

// Mode is the value of --sandbox.
type Mode string

// The modes. The zero Mode is Auto.
const (
	// Auto takes the strongest isolation that the host offers.
	Auto Mode = "auto"
	// SeccompOnly does without namespaces, as on a host that restricts them.
	SeccompOnly Mode = "seccomp"
	// Off runs commands with no isolation.
	Off Mode = "off"
)

func (m Mode) String() string {
	if m == "" {
		return string(Auto)
	}
	return string(m)
}

// Set parses a flag's value.
func (m *Mode) Set(text string) error {
	switch mode := Mode(text); mode {
	case Auto, SeccompOnly, Off:
		*m = mode
		return nil
	default:
		return errors.New("use auto, seccomp or off")
	}
}

// Type names the flag's value in help text.
func (*Mode) Type() string { return "mode" }

// The limits of one command, and their flags.
const (
	DefaultMaxMemory    = 8 * limits.GiB
	DefaultMaxProcesses = 1024

	MemoryFlag    limits.Flag = "max-step-memory"
	ProcessesFlag limits.Flag = "max-step-processes"
)

// Options holds what is the same for every command. The zero value is usable.
type Options struct {
	Mode Mode
	// ReadOnly and Writable are paths that the user grants to every command.
	ReadOnly, Writable []string
	// Hidden paths stay out of reach even below a granted folder. Only a
	// Space's own paths reach into them. The user's kubeconfig is always hidden.
	Hidden []string
	// MaxMemory and MaxProcesses bound each command; zero means the default.
	MaxMemory    limits.Size
	MaxProcesses int
	// Unfenced, if set, is called once, before any command runs, when the host turns out to offer no isolation.
	Unfenced func(reason string)
}

// AddFlags binds --sandbox, the path grants and the limits.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.setDefaults()
	flags.Var(&o.Mode, "sandbox", "how steps are isolated: auto, seccomp (no namespaces) or off")
	flags.StringArrayVar(&o.ReadOnly, "sandbox-read", o.ReadOnly, "a `path` that steps may read, such as a module cache (repeatable)")
	flags.StringArrayVar(&o.Writable, "sandbox-write", o.Writable, "a `path` that steps may read and write, such as a build cache (repeatable)")
	flags.Var(&o.MaxMemory, string(MemoryFlag), "most memory that a step may hold, with what earlier steps left running")
	flags.IntVar(&o.MaxProcesses, string(ProcessesFlag), o.MaxProcesses, "most processes that a step may have at once, with what earlier steps left running")
}

func (o *Options) setDefaults() {
	if o.MaxMemory == 0 {
		o.MaxMemory = DefaultMaxMemory
	}
	if o.MaxProcesses == 0 {
		o.MaxProcesses = DefaultMaxProcesses
	}
}
