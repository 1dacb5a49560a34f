// Package stored pins what the first release stores on Services and in the cloud, and tests an upgrade from it.
// The samples named gateway-* are from the first release that serves Gateways, and private-names.zone from the first with pvtz.
//
// A sample has its files in testdata. NAME.golden lists what is stored. NAME.cluster.jsonl and NAME.cloud.jsonl
// hold the whole state. Clusters in the field hold the same, so these files are never refreshed: if a test fails, mend
// the code. The flag -stored.write writes the files of a new sample, and overwrites none.
package stored
