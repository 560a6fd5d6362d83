package aws

import (
	"bytes"
	"cmp"
	"compress/gzip"
	_ "embed"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nebula-gitops/nebula/agent/protocol"
	"github.com/nebula-gitops/nebula/api/v1alpha1"
	"github.com/nebula-gitops/nebula/providers"
	"github.com/nebula-gitops/nebula/providers/internal/settings"
)

// bootScript is sent as user data, comments and all. EC2 allows 16 KiB.
//
//go:embed boot.sh
var bootScript string

const (
	// partSize is the most that a standard parameter holds.
	partSize = 4096
	// maxParts leaves room for the report, because one call reads or deletes ten parameters.
	maxParts = 9
	// maxPackedKiB is how much fits in the parts, before base64.
	maxPackedKiB = maxParts * partSize * 3 / 4 / 1024
)

// The smallest limits that Docker accepts.
const (
	minCPUMillis   = 10
	minMemoryBytes = 6 << 20
)

// defaultSharedMemory replaces Docker's 64 MB, which is too little for a data loader.
const defaultSharedMemory = 64 << 30

// userData returns the boot script with its variables set, in base64. Nothing in it comes from the Pod's author.
func userData(region string, ref providers.Ref, parts int, workload providers.Workload) string {
	seconds := int64((workload.Lifetime + time.Second - 1) / time.Second)
	var generation string
	if workload.Agent != nil {
		generation = workload.Agent.KeyGeneration
	}
	variables := fmt.Sprintf("region=%q folder=%q pod=%q generation=%q parts=%d lifetime=%d spot=%t mount_count=%d",
		region, parameterFolder(ref), ref.Pod, generation, parts, seconds, workload.CapacityType == v1alpha1.Spot, len(workload.Mounts))
	shebang, body, _ := strings.Cut(bootScript, "\n")
	if len(workload.Mounts) > 0 {
		body = volumesScript + "\n" + body
	}
	return base64.StdEncoding.EncodeToString([]byte(shebang + "\n" + variables + "\n" + body))
}

// pack encodes a workload for the boot script, in parts that each fit in one parameter.
//
// Its fields are the registry's user name and password, the image, the agent's URL and SHA-256, the mounts, and the
// arguments of docker create. Each ends with a zero byte. The script never parses a field, so nothing needs quoting.
func pack(workload providers.Workload, agent settings.Download) ([]string, error) {
	if workload.AcceleratorID == "" {
		return nil, errors.New("the catalog's row names no instance type in accelerator_id")
	}
	var login providers.RegistryLogin
	if workload.Registry != nil {
		login = *workload.Registry
	}
	if workload.Agent == nil {
		agent = settings.Download{}
	}
	mounts, err := mountFields(workload.Mounts)
	if err != nil {
		return nil, err
	}
	fields := slices.Concat([]string{login.Username, login.Password, workload.Image, agent.URL, agent.SHA256}, mounts, dockerCreateArgs(workload))

	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	for _, field := range fields {
		if strings.ContainsRune(field, 0) {
			return nil, errors.New("an argument or an environment variable has a zero byte in it")
		}
		// Writing to memory cannot fail.
		_, _ = compressor.Write([]byte(field + "\x00"))
	}
	_ = compressor.Close()

	var parts []string
	encoded := base64.StdEncoding.AppendEncode(nil, packed.Bytes())
	for part := range slices.Chunk(encoded, partSize) {
		parts = append(parts, string(part))
	}
	if len(parts) > maxParts {
		return nil, fmt.Errorf("the command and the environment are larger than %d KiB, even when compressed", maxPackedKiB)
	}
	return parts, nil
}

func dockerCreateArgs(workload providers.Workload) []string {
	var options []string
	sharedMemory := int64(defaultSharedMemory)
	if agent := workload.Agent; agent != nil {
		workload.Command = agent.Command()
		sharedMemory = cmp.Or(agent.SharedMemoryBytes, sharedMemory)
		options = append(options, "--user=0", "--hostname="+agent.Hostname, fmt.Sprintf("--publish=%d:%[1]d", protocol.Port))
	}
	options = append(options, fmt.Sprintf("--shm-size=%d", sharedMemory))

	if gpus := workload.Shape.Accelerator.Count; gpus > 0 {
		// The container gets only the GPUs that it asked for, although all of the machine's are paid for.
		options = append(options, fmt.Sprintf("--gpus=%d", gpus))
	}
	if millis := workload.Limits.CPUMillis; millis > 0 {
		// The quota is in microseconds for each period of 100 ms.
		options = append(options, fmt.Sprintf("--cpu-quota=%d", max(millis, minCPUMillis)*100))
	}
	if memory := workload.Limits.MemoryBytes; memory > 0 {
		options = append(options, fmt.Sprintf("--memory=%d", max(memory, minMemoryBytes)))
	}
	if workload.WorkingDir != "" {
		options = append(options, "--workdir="+workload.WorkingDir)
	}
	for _, port := range workload.PublicPorts {
		options = append(options, fmt.Sprintf("--publish=%d:%d", port, port))
	}
	for _, variable := range workload.Env {
		options = append(options, "--env="+variable.Name+"="+variable.Value)
	}

	args := workload.Args
	if len(workload.Command) > 0 {
		options = append(options, "--entrypoint="+workload.Command[0])
		args = slices.Concat(workload.Command[1:], workload.Args)
	}
	return slices.Concat(options, []string{"--", workload.Image}, args)
}
