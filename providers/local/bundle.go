package local

import (
	"cmp"
	"encoding/json"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/internal/container"
	"github.com/nebula-gitops/nebula/providers"
)

// specOf returns a container whose first process is always the init. That starts the agent, or else the Pod's command as the image's user.
func specOf(f folder, main process, image v1.Config, network *container.Network) container.Spec {
	c := main.Container
	// A config always has a JSON form.
	imageFile, _ := json.Marshal(image)
	spec := container.Spec{
		Env:         slices.Concat(image.Env, main.Env),
		Hostname:    f.containerID(),
		MemoryBytes: c.MemoryBytes,
		Binds:       []container.Bind{{Source: c.Agent, Target: protocol.Program, ReadOnly: true}},
		Files:       map[string]string{protocol.ImageFile: string(imageFile)},
	}

	if c.Launch != nil {
		spec.Binds = append(spec.Binds, c.Volumes...)
		spec.Hostname = c.Launch.Hostname
		spec.SharedMemoryBytes = c.Launch.SharedMemoryBytes
		spec.Args = c.Launch.Command()
		if network.Tunnel != nil {
			spec.Args = slices.Insert(spec.Args, slices.Index(spec.Args, "--"), container.TunnelFlag)
		}
		return spec
	}

	if spec.MemoryBytes > 0 {
		// The manager allows for the init only along with the agent.
		spec.MemoryBytes += protocol.Memory
	}
	spec.Args = slices.Concat([]string{
		protocol.Program, "init",
		"--user", image.User,
		"--home", protocol.Getenv(spec.Env, "HOME"),
		"--dir", cmp.Or(main.Dir, image.WorkingDir, "/"),
		"--",
	}, providers.ImageOf(image).CommandLine(main.Command, main.Args))
	return spec
}

// initOf returns the start of a bundle's command line, up to the Pod's own command.
func initOf(f folder) ([]string, error) {
	spec, err := load[specs.Spec](f, bundleDir+"/config.json")
	if err != nil {
		return nil, err
	}
	init := spec.Process.Args[:slices.Index(spec.Process.Args, "--")+1]
	// Only the container's first process has the tunnel.
	return slices.DeleteFunc(init, func(arg string) bool { return arg == container.TunnelFlag }), nil
}
