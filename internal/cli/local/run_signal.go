package local

import (
	"os"
	"os/signal"
	"syscall"
)

// abortOnSecondSignal returns a channel that the second interrupt closes. That
// one would otherwise kill the process and leave the run's folder behind. A third still kills it.
func abortOnSecondSignal() (_ <-chan struct{}, stop func()) {
	signals, abort := make(chan os.Signal, 2), make(chan struct{})
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	go func() {
		<-signals
		if _, open := <-signals; open {
			signal.Stop(signals)
			close(abort)
		}
	}()
	return abort, func() {
		signal.Stop(signals)
		close(signals)
	}
}
