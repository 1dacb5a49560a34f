// Package version tells which build is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker: -X <module>/pkg/internal/version.release=v1.2.3.
var release string

// Info identifies a build.
type Info struct {
	Version   string
	Commit    string
	GoVersion string
}

// Get returns the linker's version, else the one that the Go tool recorded.
func Get() Info {
	info := Info{Version: release, Commit: "unknown", GoVersion: runtime.Version()}
	if build, ok := debug.ReadBuildInfo(); ok {
		if info.Version == "" && build.Main.Version != "(devel)" {
			info.Version = build.Main.Version
		}
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				info.Commit = setting.Value
			}
		}
	}
	if info.Version == "" {
		info.Version = "v0.0.0-dev"
	}
	return info
}

// String is the line that --version prints after the program's name.
func (i Info) String() string {
	return fmt.Sprintf("%s (commit %.12s, %s, %s/%s)", i.Version, i.Commit, i.GoVersion, runtime.GOOS, runtime.GOARCH)
}
