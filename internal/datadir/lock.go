package datadir

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// Errors that tell whether a control plane runs on a data folder.
var (
	ErrInUse      = errors.New("another control plane is running on it")
	ErrNotRunning = errors.New("no control plane is running")
	ErrStarting   = errors.New("the control plane is still starting")
)

// Endpoint tells commands how to reach the control plane's own listener.
type Endpoint struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	PID   int    `json:"pid"`
}

// Lock is one process's exclusive use of a data folder. The kernel releases
// it when the process ends, so a crash leaves nothing to clean up.
type Lock struct {
	dir  Dir
	file *os.File
}

// Acquire creates the folder if need be, makes it private, locks it, and settles a
// restore. A folder that is in use, or of a newer format, is refused untouched.
func (d Dir) Acquire() (*Lock, error) {
	if err := d.Check(); err != nil {
		return nil, err
	}
	file, err := d.openLock()
	if err != nil {
		return nil, fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}
	if err := d.claim(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	lock := &Lock{dir: d, file: file}
	if err := lock.Settle(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return lock, nil
}

func (d Dir) openLock() (*os.File, error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	if info, err := os.Stat(string(d)); err == nil && info.Mode()&fs.ModeSticky != 0 {
		return nil, fmt.Errorf("%s is shared between users", d)
	}
	if err := os.Chmod(string(d), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(d.Path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
}

func (d Dir) claim(file *os.File) error {
	// Running holds a shared lock for an instant, which must not read as "in use".
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	for tries := 0; errors.Is(err, syscall.EWOULDBLOCK) && tries < 10; tries++ {
		time.Sleep(10 * time.Millisecond)
		err = syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return d.inUseError()
	}
	if err != nil {
		return fmt.Errorf("locking the data folder %s: %w", d, err)
	}
	used, err := d.checkFormat()
	if err != nil {
		return err
	}
	if !used {
		return d.writeFormat()
	}
	return d.removeEndpoint()
}

// InUse returns the error that Acquire would give for a folder in use, and otherwise nil.
func (d Dir) InUse() error {
	if _, err := d.Running(); err == nil || errors.Is(err, ErrStarting) {
		return d.inUseError()
	}
	return nil
}

func (d Dir) inUseError() error {
	holder := ""
	if endpoint, err := d.readEndpoint(); err == nil {
		holder = fmt.Sprintf(" (process %d, %s)", endpoint.PID, endpoint.URL)
	}
	return fmt.Errorf("the data folder %s is already in use: %w%s; stop that one, or choose another folder with --data-dir", d, ErrInUse, holder)
}

// Publish announces that the control plane is ready at endpoint.
func (l *Lock) Publish(endpoint Endpoint) error {
	text, err := json.Marshal(endpoint)
	if err != nil {
		return err
	}
	return WriteFile(l.dir.Path(endpointFile), text)
}

// Release withdraws the endpoint and frees the folder.
func (l *Lock) Release() error {
	return errors.Join(l.dir.removeEndpoint(), l.file.Close())
}

// Running returns the endpoint of the control plane on this folder, or an
// error that wraps ErrNotRunning or ErrStarting.
func (d Dir) Running() (Endpoint, error) {
	notRunning := fmt.Errorf("%w on %s; start one with `sluice up`, or name a cluster with --kubeconfig or --context", ErrNotRunning, d)
	file, err := os.Open(d.Path(lockFile))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return Endpoint{}, notRunning
	}
	if err != nil {
		return Endpoint{}, fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}
	defer file.Close()
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB); err == nil {
		return Endpoint{}, notRunning
	}
	endpoint, err := d.readEndpoint()
	if errors.Is(err, fs.ErrNotExist) {
		return Endpoint{}, ErrStarting
	}
	return endpoint, err
}

// AwaitRunning is Running, but waits for a control plane that is starting.
func (d Dir) AwaitRunning(ctx context.Context) (Endpoint, error) {
	for {
		if endpoint, err := d.Running(); !errors.Is(err, ErrStarting) {
			return endpoint, err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return Endpoint{}, ctx.Err()
		}
	}
}

func (d Dir) readEndpoint() (Endpoint, error) {
	var endpoint Endpoint
	text, err := os.ReadFile(d.Path(endpointFile))
	if err != nil {
		return endpoint, err
	}
	return endpoint, json.Unmarshal(text, &endpoint)
}

func (d Dir) removeEndpoint() error {
	if err := os.Remove(d.Path(endpointFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
