//go:build linux && (amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// strongestFence tries each kind of isolation with a real command.
func strongestFence(mode Mode) (fence, string) {
	version, err := landlockVersion()
	if err != nil {
		return fence{isolation: None}, fmt.Sprintf("the kernel offers no Landlock (%v); it needs Linux 5.13 or later with landlock among its lsm= modules", err)
	}
	reason := "--sandbox=seccomp was given"
	if mode != SeccompOnly {
		strong := fence{Namespaces, version}
		if err = try(strong); err == nil {
			return strong, ""
		}
		reason = fmt.Sprintf("this host restricts user namespaces (%v)", err)
	}
	if version < landlockTruncate {
		return fence{isolation: None}, reason + ", and without them isolation needs Linux 6.2 or later"
	}
	weak := fence{Seccomp, version}
	if err := try(weak); err != nil {
		return fence{isolation: None}, fmt.Sprintf("%s, and Landlock with seccomp failed (%v)", reason, err)
	}
	return weak, reason
}

// try grants only what a shell needs, and so need not wait for the survey of the host.
func try(f fence) error {
	trial := Sandbox{fence: f}
	trial.options.setDefaults()
	for _, folder := range programFolders {
		_, _ = trial.host.shared.add(folder, false) // hosts differ in which exist
	}
	code, err := trial.Run(context.Background(), Space{}, Command{Argv: []string{"/bin/sh", "-c", ":"}})
	if err == nil && code != 0 {
		return fmt.Errorf("/bin/sh exited with %d", code)
	}
	if cause := errors.Unwrap(err); cause != nil {
		return cause
	}
	return err
}

// confined is a command behind a fence.
type confined struct {
	members
	family   *family
	lifeline *os.File
	broker   *broker
	// killed says that the keeper is on its way out, and so no longer shows who is left.
	killed atomic.Bool
}

func (s *Sandbox) start(l *launch) (process, error) {
	if s.fence.isolation == None {
		return startUnconfined(l)
	}
	return s.confine(l)
}

func (s *Sandbox) confine(l *launch) (*confined, error) {
	v, err := s.host.view(l.Space)
	if err != nil {
		return nil, err
	}
	rules, err := newRuleset(s.fence, l.Space, v)
	if err != nil {
		return nil, err
	}
	defer rules.close()
	keeperInput, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer func() { _ = keeperInput.Close() }()

	p := &confined{family: &family{}, lifeline: lifeline}
	if err := p.start(s.fence, l, v, rules, keeperInput); err != nil {
		p.abandon()
		return nil, explain(err)
	}
	// When the machine runs out of memory, the command goes first.
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/oom_score_adj", p.family.commandPID), []byte("1000"), 0)
	return p, nil
}

func explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EACCES) {
		return fmt.Errorf("%w; if it is outside the sandbox, grant it with --sandbox-read", err)
	}
	return err
}

func (p *confined) start(f fence, l *launch, v view, rules *ruleset, keeperInput *os.File) (err error) {
	founder, command := &p.family.founder, &p.family.command
	resetSignals(founder)
	founder.add("starting a session", unix.SYS_SETSID)
	if f.isolation == Namespaces {
		err = p.family.enterNamespaces(l.Space, v, keeperInput)
		rules.addPrivateMounts(command)
	} else {
		p.family.keepSession(keeperInput)
		p.broker, err = newBroker(v)
	}
	if err != nil {
		return err
	}

	command.add("starting a process group", unix.SYS_SETPGID)
	dropPowers(command)
	command.add("entering "+l.Dir, unix.SYS_CHDIR, command.text(l.Dir))
	rules.enforce(command)
	enforceFilter(command, filterRules(f, l.Network), p.broker)
	dialed := addDials(command, l.dials)
	redirect(command, l.stdio)
	command.exec(l.program, l.Argv, l.Env)
	if err := p.family.start(); err != nil {
		return err
	}
	dialed()

	if f.isolation == Namespaces {
		p.members = members{proc: fmt.Sprintf("/proc/%d/root/proc", p.family.keeperPID), keeper: 1}
		return nil
	}
	p.members = members{proc: "/proc", session: p.family.founderPID, keeper: p.family.keeperPID}
	return p.broker.start(p.members)
}

// enterNamespaces makes the keeper the first process of a pid namespace, so
// that the kernel kills the others when it ends. It is cat, reading a pipe that
// only we can write to.
func (f *family) enterNamespaces(space Space, v view, keeperInput *os.File) error {
	cat, err := lookPath("cat", "/", nil)
	if err != nil {
		return err
	}
	f.namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	f.founder.writeFile("/proc/self/setgroups", "deny")
	f.founder.writeFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1", os.Geteuid()))
	f.founder.writeFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1", os.Getegid()))
	f.founder.add("creating a pid namespace", unix.SYS_UNSHARE, unix.CLONE_NEWPID)
	if !space.Network {
		f.namespaces |= unix.CLONE_NEWNET
		raiseLoopback(&f.founder)
	}
	f.capTasks(space.MaxProcesses)
	buildRoot(&f.keeper, space, v)
	dropPowers(&f.keeper)
	// With SIGCHLD ignored, the orphans that the keeper inherits need no waiting for.
	setSignalAction(&f.keeper, unix.SIGCHLD, signalIgnored)
	redirect(&f.keeper, [3]*os.File{keeperInput, keeperInput, keeperInput})
	f.keeper.exec(cat, []string{"cat"}, nil)
	return nil
}

// capTasks has the kernel hold a ceiling above the counted limit, for a command
// that forks so fast that we get no turn to count.
func (f *family) capTasks(maxProcesses int) {
	// The kernel keeps the first 300 pids back once it has wrapped around.
	ceiling := uint64(maxProcesses)*threadsPerProcess + 512
	limit := &unix.Rlimit{Cur: ceiling, Max: ceiling}
	f.command.add("limiting tasks", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NPROC, address(&f.command, limit)).mayFail()
	// That limit exempts root. Before Linux 6.14 pid_max is the whole machine's.
	if kernelIsAtLeast(6, 14) {
		first := len(f.keeper.calls)
		f.keeper.writeFile("/proc/sys/kernel/pid_max", fmt.Sprint(ceiling))
		for _, c := range f.keeper.calls[first:] {
			c.mayFail()
		}
	}
}

func kernelIsAtLeast(wantMajor, wantMinor int) bool {
	var system unix.Utsname
	var major, minor int
	if unix.Uname(&system) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &major, &minor)
	return err == nil && (major > wantMajor || major == wantMajor && minor >= wantMinor)
}

// sessionKeeper waits for its input to end, and then kills the other process
// groups of its session until none is left. It reads the fields that follow
// the last ") " of a stat file: state, parent, group and session.
const sessionKeeper = `
read -r _
fields() { while read -r line; do last=$line; done <"$1"; }
fields /proc/$$/stat; set -- ${last##*) }; session=$4
while :; do
	alive=
	for file in /proc/[0-9]*/stat; do
		fields "$file" || continue
		set -- ${last##*) }
		[ "$4" = "$session" ] && [ "$file" != /proc/$$/stat ] || continue
		[ "$1" = Z ] || alive=yes
		if [ "$3" = "$session" ]; then pid=${file#/proc/}; kill -s KILL "${pid%/stat}"; else kill -s KILL -- "-$3"; fi
	done
	[ "$alive" ] || exit
done`

// keepSession stands in for a pid namespace. The filter stops processes from leaving the session.
func (f *family) keepSession(keeperInput *os.File) {
	dropPowers(&f.keeper)
	f.keeper.add("entering /", unix.SYS_CHDIR, f.keeper.text("/"))
	f.keeper.add("redirecting a stream", unix.SYS_DUP3, keeperInput.Fd(), 0)
	null := f.keeper.open(os.DevNull, unix.O_WRONLY)
	f.keeper.add("redirecting a stream", unix.SYS_DUP3, 0, 1).on(null)
	f.keeper.add("redirecting a stream", unix.SYS_DUP3, 0, 2).on(null)
	f.keeper.exec("/bin/sh", []string{"sh", "-c", sessionKeeper}, nil)
}

const (
	signalDefault = 0
	signalIgnored = 1
	lastSignal    = 64
)

func resetSignals(s *script) {
	for signal := syscall.Signal(1); signal <= lastSignal; signal++ {
		if signal != unix.SIGKILL && signal != unix.SIGSTOP {
			setSignalAction(s, signal, signalDefault)
		}
	}
}

func setSignalAction(s *script, signal syscall.Signal, handler uintptr) {
	action := &[4]uintptr{handler}
	s.add("setting a signal's action", unix.SYS_RT_SIGACTION, uintptr(signal), address(s, action), 0, signalSetSize)
}

func raiseLoopback(s *script) {
	request := &struct {
		name  [unix.IFNAMSIZ]byte
		flags uint16
		_     [22]byte
	}{name: [unix.IFNAMSIZ]byte{'l', 'o'}, flags: unix.IFF_UP}
	socket := new(int32)
	s.add("opening a socket", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC).into(socket)
	s.add("raising the loopback interface", unix.SYS_IOCTL, 0, unix.SIOCSIFFLAGS, address(s, request)).on(socket)
}

// dropPowers gives up every capability for good: with no_new_privs, not even root regains them at exec.
func dropPowers(s *script) {
	s.add("setting no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	s.add("dropping capabilities", unix.SYS_CAPSET, address(s, header), address(s, &[2]unix.CapUserData{}))
	s.add("turning core dumps off", unix.SYS_PRLIMIT64, 0, unix.RLIMIT_CORE, address(s, &unix.Rlimit{}))
}

// redirect relies on the Go runtime keeping descriptors 0 to 2 open, so that no pipe has such a number.
func redirect(s *script, streams [3]*os.File) {
	for number, file := range streams {
		s.add("redirecting a stream", unix.SYS_DUP3, file.Fd(), uintptr(number))
	}
}

// addDials has the command try connections just before exec, since no program
// that every host has can. The function that it returns stores the outcomes.
func addDials(s *script, dials []*dial) func() {
	outcomes := make([]int32, len(dials))
	for i, d := range dials {
		domain, target, size := uintptr(unix.AF_INET), uintptr(0), uintptr(unix.SizeofSockaddrInet4)
		if d.port != 0 {
			target = address(s, &unix.RawSockaddrInet4{Family: unix.AF_INET, Port: d.port<<8 | d.port>>8, Addr: [4]byte{127, 0, 0, 1}})
		} else {
			name := &unix.RawSockaddrUnix{Family: unix.AF_UNIX}
			path := unsafe.Slice((*byte)(unsafe.Pointer(&name.Path)), len(name.Path))
			length := copy(path, d.path)
			if path[0] == '@' {
				path[0] = 0
			}
			domain, target, size = unix.AF_UNIX, address(s, name), unsafe.Offsetof(name.Path)+uintptr(length)
		}
		socket := new(int32)
		s.add("opening a socket", unix.SYS_SOCKET, domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC).into(socket).mayFail()
		s.add("connecting", unix.SYS_CONNECT, 0, target, size).on(socket).into(&outcomes[i]).mayFail()
	}
	return func() {
		for i, d := range dials {
			d.connected = outcomes[i] == 0
		}
	}
}

func (p *confined) wait() (syscall.WaitStatus, error) { return reap(p.family.commandPID) }

func (p *confined) signalAll(signal syscall.Signal) {
	if signal == unix.SIGKILL && p.session == 0 {
		p.killed.Store(true)
		_ = unix.Kill(p.family.keeperPID, signal)
		return
	}
	if signal == unix.SIGKILL {
		p.killAll()
		return
	}
	p.members.signalAll(signal)
}

// abandon cleans up after a failed start.
func (p *confined) abandon() {
	if pid := p.family.commandPID; pid > 0 {
		_ = unix.Kill(pid, unix.SIGKILL)
		_, _ = reap(pid)
	}
	_ = p.release()
}

func (p *confined) release() error {
	if p.session != 0 {
		p.killAll()
	}
	if pid := p.family.keeperPID; pid > 0 {
		alone := p.proc != "" && (p.session != 0 || !p.killed.Load() && len(p.list()) == 0)
		_ = unix.Kill(pid, unix.SIGKILL)
		if alone {
			// Taking the mounts down is slow, and with no process left nothing depends on it.
			go func() { _, _ = reap(pid) }()
		} else {
			_, _ = reap(pid)
		}
	}
	if p.broker != nil {
		p.broker.stop()
	}
	_ = p.lifeline.Close()
	return nil
}
