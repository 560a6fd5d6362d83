package check

// CLI runs a nebula command that must succeed, and returns its standard output.
func (t *T) CLI(args ...string) string {
	t.Helper()
	output, err := t.TryCLI(args...)
	t.OK(err)
	return output
}

// TryCLI runs a nebula command that may fail, and returns its standard output.
func (t *T) TryCLI(args ...string) (string, error) {
	return t.Stack.Run(t.Ctx(), t.Nebula(), args...)
}

// Kubectl runs kubectl in the test's namespace.
func (t *T) Kubectl(args ...string) (string, error) {
	args = append([]string{"--namespace", t.Namespace}, args...)
	return t.Stack.Run(t.Ctx(), t.Tool("kubectl"), args...)
}
