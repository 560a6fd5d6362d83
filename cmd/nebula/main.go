// Nebula runs labelled Kubernetes Pods on GPU clouds. Its policy comes from Git,
// and its bill goes back to Git.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	_ "golang.org/x/crypto/x509roots/fallback" // CA roots for a host that has none, such as the image.
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/internal/inert"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Stop catching signals after the first, so that a second one ends the process at once.
	context.AfterFunc(ctx, stop)

	root := rootCommand(clock.RealClock{})
	if filepath.Base(os.Args[0]) == "kubectl-nebula" {
		// kubectl has started this program as its plugin.
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl nebula"}
	}

	err := root.ExecuteContext(ctx)
	if err == nil {
		return
	}
	if !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "nebula:", inert.Lines(withInstallHint(err).Error()))
	}
	os.Exit(1)
}

// rootCommand returns the whole command line. The clock gives `price` and `plan` the date that their output depends on.
func rootCommand(clock clock.PassiveClock) *cobra.Command {
	root := &cobra.Command{
		Use:           "nebula",
		Short:         "Run labelled Kubernetes Pods on GPU clouds, with policy from Git and the bill back in Git",
		SilenceUsage:  true,
		SilenceErrors: true,
	}

	logFormat := root.PersistentFlags().String("log-format", "text", "text or json")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		return startLogging(*logFormat)
	}

	cluster := newClusterFlags(root)
	root.AddCommand(
		installCommand(cluster),
		uninstallCommand(cluster),
		initCommand(),
		doctorCommand(cluster),
		runCommand(cluster),
		admissionCommand(cluster),
		syncCommand(cluster),
		accrueCommand(cluster),
		reportCommand(cluster),
		validateCommand(),
		planCommand(clock),
		costCommand(cluster),
		billCommand(cluster),
		ledgerCommand(cluster),
		priceCommand(clock),
		catalogCommand(cluster),
		explainCommand(cluster),
		instancesCommand(cluster),
		versionCommand(),
		superviseCommand(),
		idleCommand(),
	)
	return root
}

// startLogging sends the logs of Nebula, controller-runtime and client-go to standard error, in one format.
func startLogging(format string) error {
	var handler slog.Handler
	switch format {
	case "text":
		handler = slog.NewTextHandler(os.Stderr, nil)
	case "json":
		handler = slog.NewJSONHandler(os.Stderr, nil)
	default:
		return fmt.Errorf("--log-format: %q is neither text nor json", format)
	}

	slog.SetDefault(slog.New(handler))
	log.SetLogger(logr.FromSlogHandler(handler))
	klog.SetLogger(logr.FromSlogHandler(handler))
	return nil
}
