// Nebula-agent runs one Pod in a machine, as a kubelet would.
package main

import (
	"os"

	"github.com/nebula-gitops/nebula/agent"
)

func main() {
	os.Exit(agent.Main(os.Args[1:]))
}
