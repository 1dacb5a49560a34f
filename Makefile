SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := help

# Only the race detector needs cgo. Every further build setting would compile all dependencies once more.
export CGO_ENABLED := 0

VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo v0.0.0-dev)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
SOAK_SEED ?= 1
SOAK_SEEDS ?= 8
SOAK_STEPS ?= 10000
OLDEST_KUBERNETES ?= 1.24.3
GENERATOR ?= go run ./pkg/cmd/generate
# The linter's cache holds absolute paths, so a cache that checkouts share reports files of other checkouts.
LINT_CACHE ?= $(CURDIR)/bin/lint-cache

STAMP = -X github.com/alicloud-ccm/alicloud-ccm/pkg/internal/version.release=$(VERSION)
RELIABILITY := ./pkg/internal/testing/acceptance/reliability
RESTORES := ./pkg/internal/testing/acceptance/restores
SELFTEST := ./pkg/internal/cli/selftest
# A module of its own, so "./..." leaves it out.
GATEWAY_TESTS := test/gateway
TAGS := kruise,peer,reference,packaging
WITH_CONTROLLER := CCM_BIN="$(CURDIR)/bin/cloud-controller-manager"
WITH_RACE_DETECTOR = CGO_ENABLED=1 CCM_BIN="$(CURDIR)/bin/race/cloud-controller-manager" $(call pass,CALL_LOG_DIR)
ISOLATED_IF_POSSIBLE = $(if $(shell hack/isolate echo yes 2>/dev/null),-exec '"$(CURDIR)/hack/isolate"')

# "make vet" does the vetting. The tests have small heaps, and by default spend much of their time collecting them.
GO_TEST := env GOGC=400 go test -vet=off -timeout 60m
# Go's test cache does not notice a change in the binary that a test starts, and a cached test logs no calls.
TEST := $(GO_TEST) -count=1

# These packages run a cluster in real time, and mostly wait. The other tests run beside them, and give way by "nice".
REAL_TIME := ./test/e2e ./test/cmd/sandbox ./test/world
IN_PROCESS = $(filter-out $(shell go list -e $(REAL_TIME)),$(shell go list -e ./...))
SIDE_BY_SIDE := --no-print-directory --keep-going --jobs 2

# An official group name is sent whole on purpose, as clouds take it beyond the schema's length. It is cut here, and all else in the call is checked.
LOGGED_CALLS = find "$(CALL_LOG_DIR)" -name '*.jsonl' -exec cat {} + | \
	LC_ALL=C sed -E 's/("VServerGroupName":"k8s[^"]{77})[^"]+/\1/; s/("ServerGroupName":"k8s[^"]{125})[^"]+/\1/'

# Tests run in their package's directory, so they need absolute paths.
absolute = $(if $(filter /%,$(firstword $(1))),$(1),$(CURDIR)/$(1))
pass = $(if $($(1)),$(1)="$(call absolute,$($(1)))")
require = $(if $($(1)),,$(error $(1) must name $(2)))

.PHONY: help build demo sandbox test test-short test-sweeps test-harsh test-versions test-gateway test-packaging test-peer test-kruise test-reference check-calls soak bench lint vet generate verify dist clean
.PHONY: sandbox-binary cluster-binaries compile race-traffic race-suites harsh-traffic harsh-suites

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-15s %s\n", $$1, $$2 }' Makefile

build: ## Build static binaries into bin/
	go build -ldflags '$(STAMP)' -o bin/ ./cmd/...

demo: build sandbox-binary ## Show the controller at work on a local cluster and a simulated cloud
	@$(WITH_CONTROLLER) exec bin/sandbox demo

sandbox: build sandbox-binary ## Leave that cluster and cloud running, for kubectl and curl (optional: SANDBOX_ARGS, flags for the controller)
	@$(WITH_CONTROLLER) exec bin/sandbox up $(SANDBOX_ARGS)

# The first line is "compile" for the race detector.
test: ## Run unit and end-to-end tests with the race detector (optional: CALL_LOG_DIR, TEST_ARGS)
	CGO_ENABLED=1 nice go list -e -race -export ./... >/dev/null
	CGO_ENABLED=1 nice go build -race -ldflags '$(STAMP)' -o bin/race/ ./cmd/...
	$(MAKE) $(SIDE_BY_SIDE) race-traffic race-suites

race-traffic:
	$(WITH_RACE_DETECTOR) $(TEST) -race $(REAL_TIME) $(TEST_ARGS)

race-suites:
	@$(WITH_RACE_DETECTOR) nice $(TEST) -race $(IN_PROCESS) $(TEST_ARGS)

test-short: ## Run the quick tests: no race detector, no cluster, and Go's test cache for what has not changed (optional: TEST_ARGS)
	@$(GO_TEST) -short $(IN_PROCESS) $(TEST_ARGS)

test-sweeps: ## Run the whole sweeps of faults and kills, of which the race detector has time for only a part (optional: CALL_LOG_DIR, TEST_ARGS)
	$(call pass,CALL_LOG_DIR) $(TEST) $(RELIABILITY) -run 'TestEveryWriteMayFailInEveryWay|TestModelOfGateways' $(TEST_ARGS)
	$(call pass,CALL_LOG_DIR) $(TEST) $(RESTORES) -run TestEveryWriteOfARestoreMayGoWrong $(TEST_ARGS)
	$(call pass,CALL_LOG_DIR) $(TEST) $(SELFTEST) $(TEST_ARGS)

test-harsh: build compile cluster-binaries ## Run the acceptance and rollout tests on a cloud that gives the worse answer to each open question (optional: TEST_ARGS)
	SIM_PROFILE=harsh $(MAKE) $(SIDE_BY_SIDE) harsh-traffic harsh-suites

harsh-traffic:
	$(WITH_CONTROLLER) $(TEST) ./test/e2e -run 'TestRolloutsLoseNoRequest|TestStockIngressLosesNoRequest|TestGatewayAPIShiftsLoseNoRequest' $(TEST_ARGS)

harsh-suites:
	nice $(TEST) ./pkg/internal/testing/acceptance/... $(SELFTEST) ./pkg/internal/controller/node $(TEST_ARGS)

# The Gateway API's CRDs need Kubernetes 1.31.
test-versions: build ## Run the end-to-end tests on an old Kubernetes (optional: OLDEST_KUBERNETES, TEST_ARGS)
	$(WITH_CONTROLLER) KUBE_VERSION=$(OLDEST_KUBERNETES) $(TEST) ./test/e2e -skip '^TestGatewayAPI' $(TEST_ARGS)

# The suite dials port 443, which in a network namespace is open to any user. Root can do without one.
test-gateway: build cluster-binaries ## Run the conformance suite of Gateway API, and our tests in place of those that need HTTP (optional: CALL_LOG_DIR, TEST_ARGS)
	cd $(GATEWAY_TESTS) && $(WITH_CONTROLLER) $(call pass,CALL_LOG_DIR) $(TEST) -parallel 2 $(ISOLATED_IF_POSSIBLE) . $(TEST_ARGS)

soak: ## Run the model test for long, and check that goroutines and memory stay flat (optional: SOAK_SEED, SOAK_SEEDS, SOAK_STEPS)
	$(TEST) -timeout 0 -v $(RELIABILITY) -run TestModel -model.seed $(SOAK_SEED) -model.seeds $(SOAK_SEEDS) -model.steps $(SOAK_STEPS)

test-packaging: build ## Test the chart, the alerts, the dashboard, the Dockerfile and the workflows
	$(WITH_CONTROLLER) $(TEST) -tags packaging ./test/packaging $(TEST_ARGS)

test-peer: build cluster-binaries ## Run the official controller (PEER_BIN) on the simulated cloud, cut off from the network
	$(call require,PEER_BIN,the official controller's binary)
	$(WITH_CONTROLLER) $(call pass,PEER_BIN) $(call pass,CALL_LOG_DIR) \
		$(TEST) -tags peer -exec '"$(CURDIR)/hack/isolate"' ./test/peer $(TEST_ARGS)

test-kruise: build cluster-binaries ## Run beside OpenKruise's manager (KRUISE_BIN, KRUISE_CONFIG), cut off from the network
	$(call require,KRUISE_BIN,OpenKruise's manager)
	$(call require,KRUISE_CONFIG,the folder "config" of the manager's source tree)
	$(WITH_CONTROLLER) $(call pass,KRUISE_BIN) $(call pass,KRUISE_CONFIG) \
		$(TEST) -tags kruise -exec '"$(CURDIR)/hack/isolate"' ./test/kruise $(TEST_ARGS)

test-reference: build ## Test against the reference data in REFERENCE_DIR
	$(call require,REFERENCE_DIR,the folder of reference data)
	$(WITH_CONTROLLER) $(call pass,REFERENCE_DIR) $(TEST) -tags reference ./test/reference $(TEST_ARGS)
	$(call pass,REFERENCE_DIR) $(TEST) -tags reference ./pkg/internal/testing/acceptance/codes ./test/sim -run 'Labelled|TestEveryRefusalInTheSource' $(TEST_ARGS)

check-calls: ## Check the calls that "make test" logged in CALL_LOG_DIR against the API schemas in REFERENCE_DIR
	$(call require,REFERENCE_DIR,the folder of reference data)
	$(call require,CALL_LOG_DIR,the folder that "make test" logged its calls in)
	$(LOGGED_CALLS) | "$(REFERENCE_DIR)/openapi/check-calls"
	@# The simulator's own error codes too. The schemas lack DryRunOperation, which ECS documents as its answer to a permitted dry run.
	$(LOGGED_CALLS) | grep -vE '"status":200|"injected":true|"Code":"DryRunOperation"' | "$(REFERENCE_DIR)/openapi/check-calls" --codes
	@# That holds them against the product's codes, and this against the action's.
	$(call pass,REFERENCE_DIR) $(call pass,CALL_LOG_DIR) $(TEST) -tags reference ./test/sim -run TestEveryLoggedRefusal

bench: build cluster-binaries ## Run the benchmark (optional: BENCH_ARGS; PEER_BIN to measure the official controller too)
	go build -o bin/bench ./test/bench
	$(WITH_CONTROLLER) $(call pass,PEER_BIN) $(if $(PEER_BIN),hack/isolate) bin/bench $(BENCH_ARGS)

lint: export GOLANGCI_LINT_CACHE := $(LINT_CACHE)
lint: ## Run golangci-lint on all code
	linter=$$(hack/tool golangci-lint); "$$linter" run --build-tags $(TAGS) ./...
	linter=$$(hack/tool golangci-lint); cd $(GATEWAY_TESTS) && "$$linter" run ./...

vet: ## Run go vet on all code
	go vet -tags $(TAGS) ./...
	go -C $(GATEWAY_TESTS) vet ./...

generate: ## Write the generated docs, and the YAML that is rendered from the chart
	$(GENERATOR)
	hack/render-manifests

verify: ## Check that generated files and both go.mod are current
	hack/verify

dist: ## Build archives, the chart and checksums into dist/ (optional: VERSION, PLATFORMS)
	hack/dist '$(VERSION)' '$(STAMP)' $(PLATFORMS)

clean: ## Remove bin/ and dist/
	rm -rf bin dist

sandbox-binary:
	go build -o bin/sandbox ./test/cmd/sandbox

# Two go commands that run side by side would each compile what the cache lacks. This fills it, and links nothing.
compile:
	go list -e -export ./... >/dev/null

# Nothing can be downloaded inside hack/isolate.
cluster-binaries:
	go run ./test/cmd/fetch
