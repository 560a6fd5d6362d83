package runpod

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/catalog"
	"github.com/nebula-gitops/nebula/providers"
)

// The scripts are sent with every pod, comments and all, and count towards RunPod's limit on a request's size.
var (
	//go:embed prelude.sh
	prelude string
	//go:embed wrapper.sh
	wrapper string
	//go:embed bootstrap.sh
	bootstrap string
)

// rootVariable makes RunPod start a container as root, whatever its image says.
const rootVariable = "RUNPOD_POD_USER"

const maxVariables = 50

// lateStart is the age from which a pod may be deleted for not starting, and must then surely not have run.
// So a wrapper that starts later waits before it runs the command, for longer than its log and a deletion can lag.
const lateStart = 15 * time.Minute

// stateVolume holds the wrapper's state, because a restart wipes the rest of the container. Its size is RunPod's minimum.
var stateVolume = volume{SizeGB: int(catalog.StateDiskGB(Name)), Path: "/nebula"}

// createRequest is the body of a request for a pod.
type createRequest struct {
	Name       string            `json:"name"`
	Image      string            `json:"image"`
	Registry   string            `json:"registry,omitempty"`
	Entrypoint []string          `json:"entrypoint"`
	Cmd        []string          `json:"cmd"`
	Env        map[string]string `json:"env"`
	Ports      []string          `json:"ports"`

	Cloud       string     `json:"cloud"`
	DataCenters []string   `json:"dataCenterIds,omitempty"`
	GPU         gpuRequest `json:"gpu"`
	DiskGB      int32      `json:"disk"`
	Mounts      mounts     `json:"mounts"`
}

// gpuRequest names a pod's GPUs, and the least CPU, memory and CUDA that must come with each.
type gpuRequest struct {
	ID             string `json:"id"`
	Count          int64  `json:"count"`
	VCPUsPerGPU    int64  `json:"minVcpuCountPerGpu,omitempty"`
	RAMGBPerGPU    int64  `json:"minRamPerGpu,omitempty"`
	MinCUDAVersion string `json:"minCudaVersion,omitempty"`
}

// mounts are a pod's volumes. RunPod takes only one of the two kinds.
type mounts struct {
	Persistent volume         `json:"persistent,omitzero"`
	Network    []networkMount `json:"network,omitempty"`
}

// volume is storage that outlasts a restart of the container, and is deleted with the pod.
type volume struct {
	SizeGB int    `json:"size"`
	Path   string `json:"path"`
}

var (
	// variableName matches the names that a shell passes on. The wrapper would drop any other.
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// secretReference matches text that RunPod would replace with one of the account's own secrets.
	secretReference = regexp.MustCompile(`\{\{\s*RUNPOD_SECRET_`)
)

// validate rejects a workload that RunPod cannot run as it is.
func validate(workload providers.Workload) error {
	commandLine := strings.Join(slices.Concat(workload.Command, workload.Args), " ")
	switch {
	case workload.AcceleratorID == "" || workload.Shape.Accelerator.Count == 0:
		return errors.New("the catalog's row names no GPU of RunPod's in accelerator_id")
	case len(workload.Command) == 0 && workload.Agent == nil:
		return errors.New("the container has no command")
	case len(workload.Env) > maxVariables:
		return fmt.Errorf("the container has %d environment variables, and RunPod takes %d", len(workload.Env), maxVariables)
	case !arrivesUnchanged(commandLine + workload.WorkingDir):
		return errors.New("command and args must be UTF-8, and not refer to a RunPod secret")
	}

	for _, variable := range workload.Env {
		if !variableName.MatchString(variable.Name) || !arrivesUnchanged(variable.Value) {
			return fmt.Errorf(
				"env %s: RunPod takes only names of letters, digits and _, and values in UTF-8 that do not refer to a RunPod secret",
				variable.Name)
		}
	}
	return validateMounts(workload)
}

// arrivesUnchanged reports whether RunPod would hand a text to the container as it is.
func arrivesUnchanged(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsRune(text, 0) && !secretReference.MatchString(text)
}

func (a *api) requestFor(ref providers.Ref, workload providers.Workload, dataCenters []string) createRequest {
	// Neither env nor ports is ever null, which could leave the image's or RunPod's own defaults in force.
	env := map[string]string{}
	for _, variable := range workload.Env {
		env[variable.Name] = variable.Value
	}
	ports := []string{}
	for _, port := range workload.PublicPorts {
		ports = append(ports, fmt.Sprintf("%d/http", port))
	}

	state := stateVolume
	script := wrapper
	args := wrapperArgs(workload, a.clock.Now())
	if workload.Agent != nil {
		script = bootstrap
		deadline := strconv.FormatInt(workload.Agent.StartBy.Unix(), 10)
		args = append([]string{deadline, a.download.URL, a.download.SHA256, mountArg(workload)}, workload.Agent.Command()...)
		// No volume of the Pod's can be in the agent's folder.
		state.Path = protocol.Dir + "/volume"
		env[rootVariable] = "0"
		ports = append(ports, fmt.Sprintf("%d/tcp", protocol.Port))
	}

	gpus := int64(workload.Shape.Accelerator.Count)
	return createRequest{
		Name:        nameOf(ref, workload.Agent),
		Image:       workload.Image,
		Entrypoint:  []string{"/bin/sh", "-c", prelude + script, "nebula"},
		Cmd:         append(preludeArgs(ref, workload, dataCenters), args...),
		Env:         env,
		Ports:       ports,
		Cloud:       "SECURE",
		DataCenters: dataCenters,
		GPU: gpuRequest{
			ID:             workload.AcceleratorID,
			Count:          gpus,
			VCPUsPerGPU:    divideRoundingUp(workload.Shape.CPUMillis, 1000*gpus),
			RAMGBPerGPU:    divideRoundingUp(workload.Shape.MemoryBytes, 1e9*gpus),
			MinCUDAVersion: workload.MinCUDAVersion,
		},
		DiskGB: a.diskGB + workload.Shape.DiskGB(),
		Mounts: mountsFor(workload, state),
	}
}

// preludeArgs returns the arguments that prelude.sh expects.
func preludeArgs(ref providers.Ref, workload providers.Workload, dataCenters []string) []string {
	lifetimeSeconds := divideRoundingUp(int64(workload.Lifetime), int64(time.Second))
	return []string{markerOf(ref), strconv.FormatInt(lifetimeSeconds, 10), cmp.Or(strings.Join(dataCenters, ","), "any")}
}

// wrapperArgs returns the arguments that wrapper.sh expects.
func wrapperArgs(workload providers.Workload, now time.Time) []string {
	own := []string{strconv.FormatInt(now.Add(lateStart).Unix(), 10), cmp.Or(workload.WorkingDir, ".")}
	return slices.Concat(own, workload.Command, workload.Args)
}

func divideRoundingUp(n, divisor int64) int64 { return (n + divisor - 1) / divisor }
