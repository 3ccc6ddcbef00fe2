package controlplane

import (
	"context"
	"errors"
	"math"
	"net"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/test/bufconn"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server/egressselector"

	"sluice.dev/sluice/internal/datadir"
)

const (
	// etcdAddress is never dialled: the API server is given a dialer that stays in this process.
	etcdAddress = "unix://in-process"
	etcdQuota   = 8 << 30
	// pipeSize is paid twice for each of the API server's connections, one for each kind.
	pipeSize = 32 << 10
)

// etcdStore is an etcd with no socket at all, so that a step that runs as the same user has nothing to connect to.
type etcdStore struct {
	etcd  *embed.Etcd
	rpc   *grpc.Server
	pipes *bufconn.Listener
}

func startEtcd(options Options) (*etcdStore, error) {
	config := embed.NewConfig()
	config.Dir = options.Dir.Path(datadir.API, "etcd")
	config.ListenPeerUrls, config.ListenClientUrls, config.AdvertiseClientUrls = nil, nil, nil
	// A single member has nobody to wait for in an election.
	config.TickMs, config.ElectionMs = 10, 100
	config.QuotaBackendBytes = etcdQuota
	config.UnsafeNoFsync = options.Disposable
	// Raft keeps every write since its last snapshot in memory, for followers that do not exist here.
	config.SnapshotCount, config.SnapshotCatchUpEntries = 1000, 100
	config.WatchProgressNotifyInterval = 5 * time.Second
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(zapcore.NewCore(
		zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig()), zapcore.AddSync(options.Log), zapcore.ErrorLevel)))

	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return nil, err
	}
	select {
	case <-etcd.Server.ReadyNotify():
	case <-etcd.Server.StopNotify():
		etcd.Close()
		return nil, errors.New("it stopped before it was ready; see " + options.Dir.Path(datadir.Log))
	}
	store := &etcdStore{
		etcd:  etcd,
		pipes: bufconn.Listen(pipeSize),
		rpc: v3rpc.Server(etcd.Server, nil, nil, grpc.MaxConcurrentStreams(math.MaxUint32),
			grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true})),
	}
	go func() { _ = store.rpc.Serve(store.pipes) }() // an in-memory listener fails only by being closed
	return store, nil
}

func (s *etcdStore) dialer(egressselector.NetworkContext) (utilnet.DialFunc, error) {
	return func(ctx context.Context, _, _ string) (net.Conn, error) { return s.pipes.DialContext(ctx) }, nil
}

func (s *etcdStore) stop() {
	s.rpc.Stop()
	s.etcd.Close()
}
