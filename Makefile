# Programs that the demo, the tests and the linters need, pinned and kept in .tools.
CONDA_PACKAGES := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 gitea=1.25.5
NODE_PACKAGES  := kubernetes-node=1.34.3
AWS_PACKAGES   := moto=5.1.22 awscli=2.36.47 python=3.12 curl=8
S3_SERVER      := seaweedfs=4.18
OPENSSH        := openssh=10.5
LINTERS        := golangci-lint=2.12.2 actionlint=1.7.12
CONTROLLER_GEN := v0.22.0
GCC            := gcc=14
# The release that `make test-node FULL=1` upgrades from.
LAST_RELEASE   := cda83f0527bf09545f568cfee7cc7d35a455d8c6

TOOLS := $(CURDIR)/.tools
export CGO_ENABLED := 0
# A release is built with -trimpath, so using it everywhere lets all targets share one build cache.
export GOFLAGS += -trimpath
# The linters include go vet. Run again by go test, it would analyse every dependency twice more.
export GOFLAGS += -vet=off
# With a larger heap, a first build takes a fifth less time. Only the compiler and the linker get it, as some tests measure memory.
export GOFLAGS += '-toolexec=env GOGC=400 GOMEMLIMIT=3GiB'

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# A stamp's name holds its pins, so a changed pin reinstalls.
pins = $(shell echo '$(1)' | cksum | cut -d' ' -f1)
STACK := .tools/stack/.pins-$(call pins,$(CONDA_PACKAGES))
NODE  := .tools/node/.pins-$(call pins,$(NODE_PACKAGES))
AWS   := .tools/aws/.pins-$(call pins,$(AWS_PACKAGES))
S3    := .tools/s3/.pins-$(call pins,$(S3_SERVER))
SSH   := .tools/openssh/.pins-$(call pins,$(OPENSSH))
PROMTOOL := .tools/promtool
LINT  := .tools/lint/.pins-$(call pins,$(LINTERS))
GEN   := .tools/gen/.pins-$(CONTROLLER_GEN)
RELEASE := .tools/release/.pins-$(LAST_RELEASE)
COMPILER := $(or $(shell command -v gcc),$(TOOLS)/gcc/bin/gcc)
OWN_COMPILER := $(if $(findstring $(TOOLS),$(COMPILER)),.tools/gcc/.pins-$(call pins,$(GCC)))

conda = rm -rf $(@D) && MAMBA_ROOT_PREFIX="$(TOOLS)/mamba" micromamba create --yes --quiet \
	--prefix "$(CURDIR)/$(@D)" --override-channels --channel conda-forge $(1) && touch $@
need = @command -v $(1) >/dev/null || { echo "$(1) is missing: get it from $(2)" >&2; exit 1; }

.PHONY: help build bin/demo demo test test-unit test-integration test-plain test-race test-e2e test-node test-upgrade test-dist test-live node-programs bench bench-manager bench-agent bench-relay chaos chaos-histories chaos-broken check lint-programs lint generate dist image push need-go need-git need-micromamba need-root

help: ## List the targets
	@awk -F':.*## ' '/^[a-z0-9-]+:.*## /{printf "make %-17s %s\n", $$1, $$2}' Makefile

build: need-go ## Write bin/nebula, its link bin/kubectl-nebula, and bin/nebula-agent for Linux
	@go build -o bin/nebula ./cmd/nebula
	@ln -sf nebula bin/kubectl-nebula
	@GOOS=linux go build -ldflags='-s -w' -o bin/nebula-agent ./cmd/nebula-agent
	@[ "$$(go env GOARCH)" = amd64 ] || GOOS=linux GOARCH=amd64 go build -ldflags='-s -w' -o bin/nebula-agent-amd64 ./cmd/nebula-agent

bin/demo: need-git $(STACK)
	@go build -o $@ ./test/demo

demo: build bin/demo ## Play the whole loop on loopback; EXIT=1 stops at the end, and WHOLE=1 fails where no containers can run
	@# Under sudo, what make has written must stay the user's, or their next build could not replace it.
	@[ "$$(id -u)" != 0 ] || chown -hR --reference=. bin .tools
	@exec bin/demo $(if $(filter-out 0,$(EXIT)),-exit) $(if $(filter-out 0,$(WHOLE)),-whole)

go-test = go test -count=1 -parallel 8 -timeout 30m -tags integration
go-race = CGO_ENABLED=1 CC=$(COMPILER) $(go-test) -race
packages = $$(go list -tags integration ./... | grep -E $(1))

# These packages start a control plane.
ON_CLUSTER := /test/(bench|chaos|demo|e2e|lifecycle)
# These packages run under the race detector, which needs a C compiler.
CONCURRENT := /accrual|/reconciler|/sources|/providers/(local|modal|runpod)|/test/traffic
# These tests only count, which is far slower under the race detector. So they run without it.
COUNTING := TestATallyAlwaysAgrees|TestTheTotalIsTheSame|TestAnyLifeOfAVolume|TestHundredsOfPods|TestFiveHundredAgents
COUNTING := $(COUNTING)|TestARestoreThatIsInterrupted|TestAVolumeThatChangedHands|TestAVolumeIsPaidForOnce|TestOneLargeFile

test: test-integration test-e2e ## Run every test that needs no root: test-integration and test-e2e

test-unit: need-go need-git ## Run the tests that need only Go and git, with the test cache
	go test -parallel 8 $$(go list ./... | grep -Ev '$(ON_CLUSTER)')

test-integration: need-go need-git $(AWS) $(S3) $(PROMTOOL) $(OWN_COMPILER) ## Run the unit tests and those that need moto, SeaweedFS or promtool, with the race detector
	@# The EC2 adapter's tests mostly wait, so the race detector gets the CPU meanwhile.
	@$(MAKE) --no-print-directory --jobs=2 test-plain test-race

test-plain:
	$(go-test) $(call packages,-v '$(ON_CLUSTER)|$(CONCURRENT)')
	$(go-test) -run '$(COUNTING)' ./accrual ./providers/runpod ./sources

test-race:
	$(go-race) -skip '$(COUNTING)' $(call packages,'$(CONCURRENT)')

test-e2e: need-git build $(STACK) $(AWS) $(S3) $(OWN_COMPILER) ## Run the tests on a real control plane, and a short chaos run
	@# Each of these packages fills two cores by itself, so side by side they would starve each other's waits.
	$(go-test) -p 1 $(call packages,'$(ON_CLUSTER)' | grep -v /chaos)
	$(go-race) ./test/chaos -seed 1

node-programs: need-root need-git build image $(STACK) $(NODE) $(AWS)
	@hack/get-node-packages
	@# Under sudo, what make has written must stay the user's, or their next build could not replace it.
	@chown -hR --reference=. bin dist .tools

test-node: node-programs ## Run the image on a real kubelet, serve through relays, and compare the agent with it; FULL=1 compares every case, and upgrades a release; needs root
	go test -count=1 -timeout 20m -tags node ./test/node
	go test -count=1 -timeout 20m -tags node ./test/serving
	go test -count=1 -tags node -run 'Containers|Downloader' ./providers/local ./providers/runpod
	go test -count=1 -timeout 60m -parallel 8 -tags node ./test/kubelet $(if $(filter-out 0,$(FULL)),-full)
	$(if $(filter-out 0,$(FULL)),@$(MAKE) --no-print-directory test-upgrade)

test-upgrade: $(S3) $(RELEASE) node-programs ## Upgrade the last release on a real kubelet, lose the disk, restore and uninstall; needs root
	go test -count=1 -timeout 30m -tags node ./test/upgrade

chaos: need-git build $(STACK) $(AWS) ## Kill the manager KILLS (200) times under random work and faults; SEED repeats a run
	$(go-test) -timeout 0 -v ./test/chaos -kills $(or $(KILLS),200) -seed $(or $(SEED),0)

chaos-histories: need-go ## Play HISTORIES (a million) drawn histories of one claim against the state machine
	go test -count=1 -timeout 0 ./reconciler/internal/machine -run '^TestNothingLeaks' -histories $(or $(HISTORIES),1000000)

chaos-broken: need-git build $(STACK) $(AWS) ## Break safety rules on purpose, and see the chaos run catch each
	hack/break-rules

test-dist: need-go bin/demo ## Play the demo with the binary from an archive, and from a clone
	hack/test-dist

test-live: build ## Run the provider suite on the real accounts of PROVIDERS; each spends up to LIVE_CAP_USD (1)
	@[ -n "$(PROVIDERS)" ] || { echo "name the accounts to spend from, as in PROVIDERS='modal runpod aws'" >&2; exit 1; }
	LIVE_AGENT=$(CURDIR)/bin/nebula-agent$$([ "$$(go env GOARCH)" = amd64 ] || echo -amd64) \
		go test -count=1 -v -timeout 180m -tags live -run '^TestLive$$' $(addprefix ./providers/,$(PROVIDERS))

bench: bench-manager bench-agent bench-relay ## Measure everything: bench-manager, bench-agent and bench-relay

bench-manager: need-git build $(STACK) ## Measure the manager against a cluster with none; PODS is a list of counts
	@go run ./test/bench -pods "$(or $(PODS),1000 10000)" $(BENCH_FLAGS)

figures = @go test -count=1 -timeout 30m -tags $(1) -run '^TestFigures$$' -v $(2) | awk '!/^ *(===|--- PASS)/; /^FAIL/ {failed = 1} END {exit failed}'

bench-agent: node-programs ## Measure the agent in a container, beside a real kubelet; needs root
	$(call figures,'node bench',./test/kubelet)

bench-relay: build $(SSH) ## Measure the relay, beside OpenSSH's ssh -L
	$(call figures,bench,./test/traffic)

check: need-go $(GEN) ## Check the types, and that the generated files and go.mod are up to date
	go build ./...
	@sums() { find api -type f | sort | xargs sha256sum; }; before=$$(sums) && $(MAKE) --silent generate && \
		[ "$$before" = "$$(sums)" ] || { echo "run 'make generate', and commit the result" >&2; exit 1; }
	go mod tidy -diff
	hack/break-rules --check

lint-programs: need-go $(LINT)

lint: lint-programs ## Run golangci-lint on all code, tests too, and actionlint
	GOGC=400 GOMEMLIMIT=5GiB .tools/lint/bin/golangci-lint run ./...
	.tools/lint/bin/actionlint .github/workflows/*.yml clusters/workflow.yaml

generate: need-go $(GEN) ## Rewrite the CRDs and deep-copy code from the Go types
	.tools/gen/controller-gen object crd paths=./api/... output:crd:dir=api/v1alpha1/crds

dist: need-go ## Write an archive for each of PLATFORMS to dist, with checksums
	go run ./hack/release archives "$(PLATFORMS)"

image: need-go ## Write the image to dist/nebula-image.tar, for GOARCH; needs no Docker
	GOARCH= go run ./hack/release image linux/$$(go env GOARCH)

push: need-go ## Push the image for amd64 and arm64 to IMAGE, as REGISTRY_USER with REGISTRY_PASSWORD
	go run ./hack/release -push "$(or $(IMAGE),ghcr.io/nebula-gitops/nebula)" image "linux/amd64 linux/arm64"

$(PROMTOOL):
	@hack/get-promtool $@

$(STACK): | need-micromamba
	@echo "Installing $(CONDA_PACKAGES) into .tools"
	@$(call conda,$(CONDA_PACKAGES))

$(NODE): | need-micromamba
	@$(call conda,$(NODE_PACKAGES))

$(RELEASE): | need-go need-git
	hack/build-release $(LAST_RELEASE) $(@D)
	@touch $@

$(S3): | need-micromamba
	@$(call conda,$(S3_SERVER))

$(SSH): | need-micromamba
	@$(call conda,$(OPENSSH))

$(AWS): | need-micromamba
	@$(call conda,$(AWS_PACKAGES))

.tools/gcc/.pins-%: | need-micromamba
	@$(call conda,$(GCC))

$(LINT): | need-micromamba
	@$(call conda,$(LINTERS))

$(GEN): | need-go
	GOBIN="$(TOOLS)/gen" go install sigs.k8s.io/controller-tools/cmd/controller-gen@$(CONTROLLER_GEN)
	@touch $@

need-go:
	$(call need,go,https://go.dev/dl (1.26 or later))
need-git:
	$(call need,git,https://git-scm.com/downloads)
need-micromamba:
	$(call need,micromamba,https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)
need-root:
	@[ "$$(id -u)" = 0 ] || { echo 'This needs root, because it starts a kubelet. Run: sudo env "PATH=$$PATH" make $(MAKECMDGOALS)' >&2; exit 1; }
