package modal

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	pb "github.com/modal-labs/modal-client/go/proto/modal_proto"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

const (
	// maxLifetime is the longest that Modal runs a sandbox. A sandbox with no timeout gets only 5 minutes.
	maxLifetime = 24 * time.Hour
	// Modal refuses smaller requests. The rate card has the same minimums.
	minMilliCores = 125
	minMiB        = 128
	// maxQuantity keeps a request within the API's 32-bit fields.
	maxQuantity = 1 << 31
)

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// validate rejects a workload that Modal cannot run. Its errors quote no value, because values may be secret.
func validate(workload providers.Workload) error {
	// The image's name goes into a Dockerfile, where white space could add an instruction.
	if strings.ContainsFunc(workload.Image, unicode.IsSpace) {
		return errors.New("the image's name has white space in it")
	}
	if workload.WorkingDir != "" && !path.IsAbs(workload.WorkingDir) {
		return errors.New("workingDir must be an absolute path")
	}
	if !utf8.ValidString(strings.Join(slices.Concat(workload.Command, workload.Args), " ")) {
		return errors.New("command and args must be UTF-8")
	}
	for _, v := range workload.Env {
		if !variableName.MatchString(v.Name) || !utf8.ValidString(v.Value) {
			return fmt.Errorf("env %s: Modal takes only names of letters, digits and _, and values in UTF-8", v.Name)
		}
	}
	return validateMounts(workload.Mounts)
}

// sandboxOf returns the sandbox's definition, still without its image, volumes and environment variables.
func sandboxOf(ref providers.Ref, workload providers.Workload) pb.Sandbox_builder {
	sandbox := pb.Sandbox_builder{
		Name: new(string(ref.Claim)),
		// These replace only the image's CMD. If the Pod has a command, importImage has removed the ENTRYPOINT.
		EntrypointArgs: slices.Concat(workload.Command, workload.Args),
		TimeoutSecs:    timeoutSeconds(workload.Lifetime),
		Resources:      resourcesOf(workload),
		NetworkAccess:  networkOf(workload),
		ReadinessProbe: probeOf(workload.Readiness),
	}
	if workload.WorkingDir != "" {
		sandbox.Workdir = &workload.WorkingDir
	}
	if workload.Region != "" {
		sandbox.SchedulerPlacement = pb.SchedulerPlacement_builder{Regions: []string{workload.Region}}.Build()
	}

	var ports pb.PortSpecs_builder
	for _, port := range workload.PublicPorts {
		ports.Ports = append(ports.Ports, pb.PortSpec_builder{Port: uint32(port)}.Build())
	}
	if workload.Agent != nil {
		// The link is SSH, so it needs no TLS around it.
		ports.Ports = append(ports.Ports, pb.PortSpec_builder{Port: protocol.Port, Unencrypted: true}.Build())
	}
	sandbox.OpenPorts = ports.Build()
	return sandbox
}

// timeoutSeconds rounds a lifetime up to whole seconds, within Modal's limit.
func timeoutSeconds(lifetime time.Duration) uint32 {
	if lifetime == 0 || lifetime > maxLifetime {
		lifetime = maxLifetime
	}
	return uint32((lifetime + time.Second - 1) / time.Second)
}

func milliCoresOf(shape catalog.Shape) uint32 {
	return uint32(max(min(shape.MilliCores(), maxQuantity), minMilliCores))
}

func mibOf(shape catalog.Shape) uint32 {
	return uint32(max(min(shape.MiB(), maxQuantity), minMiB))
}

func resourcesOf(workload providers.Workload) *pb.Resources {
	gpu := pb.GPUConfig_builder{
		GpuType: cmp.Or(workload.AcceleratorID, workload.Shape.Accelerator.Type),
		Count:   uint32(workload.Shape.Accelerator.Count),
	}
	resources := pb.Resources_builder{
		GpuConfig: gpu.Build(),
		MilliCpu:  milliCoresOf(workload.Shape),
		MemoryMb:  mibOf(workload.Shape),
	}
	if workload.Limits.CPUMillis > 0 {
		resources.MilliCpuMax = max(milliCoresOf(workload.Limits), resources.MilliCpu)
	}
	if workload.Limits.MemoryBytes > 0 {
		resources.MemoryMbMax = max(mibOf(workload.Limits), resources.MemoryMb)
	}
	return resources.Build()
}

func probeOf(probe *providers.Probe) *pb.Probe {
	if probe == nil {
		return nil
	}
	interval := min(max(probe.Interval, time.Second), time.Minute)
	built := pb.Probe_builder{IntervalMs: new(uint32(interval.Milliseconds()))}
	if len(probe.Command) > 0 {
		built.ExecCommand = pb.Probe_ExecCommand_builder{Argv: probe.Command}.Build()
	} else {
		built.TcpPort = new(uint32(probe.Port))
	}
	return built.Build()
}

func tag(name, value string) *pb.SandboxTag {
	return pb.SandboxTag_builder{TagName: name, TagValue: value}.Build()
}

// tagsOf returns the tags that find a claim's sandbox, or all of an install's if ref has no claim.
func tagsOf(ref providers.Ref) []*pb.SandboxTag {
	var tags []*pb.SandboxTag
	if ref.Install != "" {
		tags = append(tags, tag(installTag, ref.Install))
	}
	if ref.Claim != "" {
		tags = append(tags, tag(claimTag, string(ref.Claim)))
	}
	return tags
}
