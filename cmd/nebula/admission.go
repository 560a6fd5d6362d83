package main

import (
	"context"
	"net"

	"github.com/spf13/cobra"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/nebula-gitops/nebula/reconciler/admission"
)

// admissionFlags are the flags of `nebula admission`.
type admissionFlags struct {
	cluster             clusterFlags
	address             string
	externalCertificate bool
}

func admissionCommand(cluster clusterFlags) *cobra.Command {
	f := &admissionFlags{cluster: cluster}
	cmd := &cobra.Command{
		Use:   "admission",
		Short: "Serve the webhooks alone",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context()) },
	}

	flags := cmd.Flags()
	flags.StringVar(&f.address, "bind-address", "127.0.0.1:9443", "where to serve the webhook and the probes")
	flags.BoolVar(&f.externalCertificate, "external-certificate", false,
		"only read the certificate, which something else makes and has the API server trust")
	return cmd
}

func (f *admissionFlags) run(ctx context.Context) error {
	cluster, config, err := f.cluster.connect()
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.address)
	if err != nil {
		return err
	}

	log.FromContext(ctx).Info("Starting", "version", version(), "address", listener.Addr().String())
	server := &admission.Server{
		Cluster:             cluster,
		Config:              config,
		Clock:               clock.RealClock{},
		ExternalCertificate: f.externalCertificate,
	}
	return server.Serve(ctx, listener)
}
