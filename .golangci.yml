version: "2"
run:
  timeout: 30m
  build-tags: [bench, integration, live, node]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, durationcheck, errorlint, exhaustive, gocritic, gocyclo, misspell, nilerr, noctx, nolintlint, revive, rowserrcheck, sqlclosecheck, unconvert, unparam, usetesting]
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocyclo:
      min-complexity: 25
    misspell:
      ignore-rules: [spelt]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
      - name: context-as-argument
        arguments: [{allowTypesBefore: "*testing.T"}]
      - name: exported
      - name: package-comments
      - name: receiver-naming
      - name: unreachable-code
      - name: unused-parameter
      - name: var-naming
    staticcheck:
      # Errors may begin with the name of a kind, such as Pod.
      checks: [all, -ST1005, -QF1008]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/nebula-gitops/nebula]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
