package manager

import (
	"flag"
	"log/slog"
	"os"
	"slices"
	"strconv"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
)

type loggingFlags struct {
	format    string
	verbosity flag.Value
}

// add declares all of klog's flags, as existing command lines use them, but shows only the current ones.
func (l *loggingFlags) add(fs *pflag.FlagSet) {
	var all flag.FlagSet
	klog.InitFlags(&all)
	all.VisitAll(func(f *flag.Flag) {
		converted := pflag.PFlagFromGoFlag(f)
		converted.Hidden = !slices.Contains([]string{"v", "vmodule"}, f.Name)
		fs.AddFlag(converted)
	})
	l.verbosity = all.Lookup("v").Value
	fs.Lookup("v").Usage = "Verbosity. 3 adds retries of cloud calls, and 4 every cloud call."
	fs.Lookup("vmodule").Usage = "Verbosity by source file, as pattern=N with commas between. Text format only."
	fs.StringVar(&l.format, "logging-format", "text", "text or json.")
}

func (l *loggingFlags) apply() {
	if l.format == "json" {
		verbosity, _ := strconv.Atoi(l.verbosity.String()) // The flag is a number.
		klog.SetSlogLogger(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.Level(-verbosity)})))
	}
}
