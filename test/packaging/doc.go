// Package packaging tests what is shipped around the binaries: the chart, the alerts, the dashboard, the Dockerfile and the workflows.
//
// The tests need helm, Prometheus and actionlint, so they are behind the build tag "packaging". Run "make test-packaging".
package packaging
