package ec2

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// UseQuickCLI replaces the machines' AWS CLI, which takes a second of CPU to start, with one that has only three calls
// to Parameter Store. It is for tests with many machines. The calls meet the same policy, limits and faults.
func (s *Server) UseQuickCLI() {
	s.must(os.Rename(filepath.Join(s.dir, "programs/quick-aws"), filepath.Join(s.dir, "programs/aws")))
}

func (s *Server) serveCLI(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	c, err := callOfCommand(strings.Split(strings.TrimSuffix(string(body), "\x00"), "\x00"))
	if err != nil {
		s.t.Errorf("the quick CLI cannot run %q: %v", body, err)
		panic(http.ErrAbortHandler)
	}

	s.mu.Lock()
	answer := s.admit(c)
	s.mu.Unlock()
	if answer.status != http.StatusOK {
		http.Error(w, answer.body, http.StatusBadGateway)
		return
	}
	fmt.Fprintln(w, valuesOf(answer))
}

// callOfCommand returns the request that the real CLI sends for these arguments.
func callOfCommand(args []string) (call, error) {
	flags := pflag.NewFlagSet("aws", pflag.ContinueOnError)
	region := flags.String("region", "", "")
	for _, name := range []string{"name", "type", "value", "description", "names", "query", "output", "cli-connect-timeout"} {
		flags.String(name, "", "")
	}
	overwrite := flags.Bool("overwrite", false, "")
	decrypt := flags.Bool("with-decryption", false, "")
	if err := flags.Parse(args); err != nil {
		return call{}, err
	}
	text := func(name string) string { return flags.Lookup(name).Value.String() }
	// After the service and the command, a word with no flag is one more of the names.
	names := append([]string{text("names")}, flags.Args()[2:]...)

	var action string
	var input map[string]any
	switch command := flags.Arg(1); command {
	case "put-parameter":
		action = "PutParameter"
		input = map[string]any{"Name": text("name"), "Type": text("type"), "Value": text("value"), "Description": text("description"), "Overwrite": *overwrite}
	case "get-parameters":
		action = "GetParameters"
		input = map[string]any{"Names": names, "WithDecryption": *decrypt}
	case "delete-parameters":
		action = "DeleteParameters"
		input = map[string]any{"Names": names}
	default:
		return call{}, fmt.Errorf("it has no command %s", command)
	}

	header := ownerHeader("ssm", *region, "application/x-amz-json-1.1")
	header.Set("X-Amz-Target", "AmazonSSM."+action)
	body, err := json.Marshal(input)
	c := parseCall(header, body)
	c.key = roleKeyID
	return c, err
}

// valuesOf returns the values of an answer's parameters by their names, as the CLI prints a list as text.
func valuesOf(answer reply) string {
	type parameter struct{ Name, Value string }
	var output struct{ Parameters []parameter }
	// An answer with no parameters prints nothing.
	_ = json.Unmarshal([]byte(answer.body), &output)
	slices.SortFunc(output.Parameters, func(a, b parameter) int { return strings.Compare(a.Name, b.Name) })

	var values []string
	for _, found := range output.Parameters {
		values = append(values, found.Value)
	}
	return strings.Join(values, "\t")
}
