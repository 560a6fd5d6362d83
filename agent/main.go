package agent

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/nebula-gitops/nebula/agent/internal/output"
	"github.com/nebula-gitops/nebula/agent/internal/process"
	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/agent/relay"
	"github.com/nebula-gitops/nebula/agent/tunnel"
)

const usage = `Nebula starts this program in a machine, or as a relay. It is not meant to be run by hand.

  nebula-agent serve --key KEY [flags]      run the Pod that the holder of KEY sends
  nebula-agent relay --dir FOLDER [flags]   carry connections from the cluster to that Pod
  nebula-agent init [flags] -- COMMAND      run a command as a container's first process`

// maxIdleWait is how long each boot waits for its Pod, if --start-by allows that much.
const maxIdleWait = 15 * time.Minute

// Main is the whole of nebula-agent. It takes the arguments after the program's name, and returns the exit code.
func Main(args []string) int {
	var err error
	switch {
	case len(args) > 0 && args[0] == "serve":
		err = serveCommand(args[1:])
	case len(args) > 0 && args[0] == "relay":
		relayCommand(args[1:])
	case len(args) > 0 && args[0] == "init":
		return initCommand(args[1:])
	case len(args) > 0 && args[0] == process.ReaperCommand:
		err = process.Reap()
	default:
		err = errors.New(usage)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "nebula-agent failed:", err)
		return 1
	}
	return 0
}

func serveCommand(args []string) error {
	s := settings{startBy: time.Now().Add(maxIdleWait)}
	var startBy time.Time
	flags := flag.NewFlagSet("serve", flag.ExitOnError)
	key := flags.String("key", "", "the public key that may connect, as a line of authorized_keys")
	address := flags.String("listen", ":"+strconv.Itoa(protocol.Port), "where to listen")
	flags.TextVar(&startBy, "start-by", s.startBy, "exit at this time if no Pod has come")
	flags.DurationVar(&s.linger, "linger", 5*time.Minute, "exit this long after the Pod has ended")
	flags.StringVar(&s.root, "root", "/", "the folder that stands for the root of the Pod's paths")
	noticeFile := flags.String("notice-file", "", "a file to keep the Pod's latest status in, once it has started")
	// A bad flag ends the process.
	_ = flags.Parse(args)
	if startBy.Before(s.startBy) {
		s.startBy = startBy
	}

	var err error
	s.key, _, _, _, err = ssh.ParseAuthorizedKey([]byte(*key))
	if err != nil {
		return fmt.Errorf("--key: %w", err)
	}
	// One thread leaves the machine's cores to the workload, and moves a stream in larger pieces than two would.
	runtime.GOMAXPROCS(1)
	// A provider's log that goes away must not end the Pod.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *address)
	if err != nil {
		return err
	}
	var notices io.Writer = os.Stderr
	if *noticeFile != "" {
		notices = noticeKeeper{Writer: os.Stderr, path: *noticeFile}
	}
	return serve(ctx, listener, output.NewConsole(os.Stdout, notices), s)
}

func relayCommand(args []string) {
	r := relay.Relay{Log: slog.New(slog.NewJSONHandler(os.Stderr, nil))}
	flags := flag.NewFlagSet("relay", flag.ExitOnError)
	flags.StringVar(&r.Dir, "dir", "", "the folder with the relay's key and its target")
	flags.StringVar(&r.Host, "host", "", "the address to listen on; all by default")
	flags.DurationVar(&r.Patience, "patience", 20*time.Second, "dial again once the link has been silent for this long")
	flags.DurationVar(&r.Linger, "linger", time.Minute, "after SIGTERM, exit once there has been no connection for this long")
	_ = flags.Parse(args)

	// One link is read by one goroutine, and more threads would only pass its data between them.
	runtime.GOMAXPROCS(1)
	// At the default of 100, half of a busy relay's memory would be garbage.
	debug.SetGCPercent(50)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	r.Run(ctx)
}

func initCommand(args []string) int {
	flags := flag.NewFlagSet("init", flag.ExitOnError)
	user := flags.String("user", "", "the user, as in a Dockerfile")
	home := flags.String("home", "", "$HOME, if it is not the user's")
	dir := flags.String("dir", ".", "the working directory")
	hasTunnel := flags.Bool("tunnel", false, "pass the connections that come through standard input on to the agent")
	_ = flags.Parse(args)
	if *hasTunnel {
		go serveTunnel()
	}
	env := protocol.Override(os.Environ(), "HOME="+*home)
	return int(process.Init(process.Spec{Args: flags.Args(), Env: env, Dir: *dir, ImageUser: *user}))
}

// serveTunnel only reports a failure, because a Pod that has lost its link must run on.
func serveTunnel() {
	err := tunnel.Serve(os.Stdin, protocol.LoopbackAddress())
	fmt.Fprintln(os.Stderr, "the tunnel to the agent has failed:", err)
}
