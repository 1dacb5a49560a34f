// Package packaging tests what is shipped around the binaries: the chart, the Dockerfile and the workflows.
//
// The tests need helm and actionlint, so they are behind the build tag "packaging". Run "make test-packaging".
package packaging
