// Command fetch installs the test cluster's programs ahead of a run that has no network, and prints their folder.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/alicloud-ccm/alicloud-ccm/test/cluster/binaries"
)

func main() {
	dir, err := binaries.Find(context.Background(), os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, "fetch:", err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
