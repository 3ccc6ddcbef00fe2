package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/backup"
	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/logfile"
	"sluice.dev/sluice/internal/cli/term"
	"sluice.dev/sluice/internal/controller/manager"
	"sluice.dev/sluice/internal/datadir"
	"sluice.dev/sluice/internal/etcdstore"
	"sluice.dev/sluice/internal/install"
	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/listener"
)

// embedded is a control plane that a command runs in its own process.
type embedded struct {
	app    *app
	cmd    *cobra.Command
	listen string
	// port is the one that was bound for listen.
	port     int
	settings *manager.Settings
	keptLog  limits.Size
	// ownFiles is true for a command that only runs the files of the user who started it.
	ownFiles bool
	// warnings, when set, replaces the standard error for them.
	warnings io.Writer
	// prepare runs before the control plane says that it is ready.
	prepare func(context.Context, *connection) error
	// restart, when set, makes the command stop and start again, which a restore needs.
	restart func()
}

func newEmbedded(a *app, cmd *cobra.Command, listen string) *embedded {
	e := &embedded{app: a, cmd: cmd, settings: manager.NewSettings(cmd.Flags()), keptLog: logfile.DefaultSize}
	e.prepare = func(context.Context, *connection) error { return nil }
	cmd.Flags().StringVar(&e.listen, "listen", listen, "address for served workflows, webhooks, logs and health checks")
	cmd.Flags().Var(&e.keptLog, "keep-log", "how much of the control plane's own log to keep")
	return e
}

// run starts the API, the controllers and the listener, calls use once all are ready, and stops them when it returns.
func (e *embedded) run(ctx context.Context, dir datadir.Dir, use func(context.Context, *connection) error) (err error) {
	if e.keptLog < logfile.LeastSize {
		return exit.Usage(fmt.Errorf("--keep-log is %v; it must be at least %v", e.keptLog, logfile.LeastSize))
	}
	front, err := listener.Open(e.listen)
	if err != nil {
		// If what holds the port is a control plane on this very folder, that is the clearer message.
		return exit.Usage(cmp.Or(dir.InUse(), err))
	}
	defer front.Close()
	e.port = front.Port
	lock, err := dir.Acquire()
	if err != nil {
		return exit.Usage(err)
	}
	defer func() { err = errors.Join(err, lock.Release()) }()

	store, err := etcdstore.Start(etcdstore.Options{Dir: dir, Log: captureLogs(dir, e.keptLog)})
	if err != nil {
		return err
	}
	defer store.Stop()
	return e.app.runAPI(ctx, dir, store, func(ctx context.Context, config *rest.Config) error {
		if err := install.CRDs(ctx, config); err != nil {
			return err
		}
		conn, err := e.app.dial(dir.Path(datadir.Kubeconfig), "")
		if err != nil {
			return err
		}
		conn.endpoint = datadir.Endpoint{URL: front.URL, Token: front.Token, PID: os.Getpid()}
		conn.mountDashboard(front)
		backup.Server{Dir: dir, Etcd: store, Restart: e.restart}.Mount(front.Private)
		return e.runControllers(ctx, config, dir, front, func(ctx context.Context) error {
			if err := e.prepare(ctx, conn); err != nil {
				return err
			}
			go returnMemoryWhenIdle(ctx)
			front.MarkReady()
			if err := lock.Publish(conn.endpoint); err != nil {
				return err
			}
			return use(ctx, conn)
		})
	})
}

func (e *embedded) runControllers(ctx context.Context, config *rest.Config, dir datadir.Dir, front *listener.Listener, use func(context.Context) error) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	group, ctx := errgroup.WithContext(ctx)
	host := manager.Host{
		Dir: dir, Embedded: true, OwnFiles: e.ownFiles, URL: front.URL, Public: front.Public, Private: front.Private,
		Warn: func(message string) { warn(cmp.Or(e.warnings, e.cmd.ErrOrStderr()), message) },
	}
	group.Go(func() error {
		return manager.Run(ctx, config, e.settings, host, func() error {
			group.Go(func() error {
				defer stop()
				return use(ctx)
			})
			return nil
		})
	})
	return group.Wait()
}

func warn(w io.Writer, message string) {
	fmt.Fprintln(w, term.PaletteFor(w).Warn("warning:"), term.Text(message))
}
