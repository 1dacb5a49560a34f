package stored

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// savedObject is one line of a saved cluster. One of its fields is set.
type savedObject struct {
	Node    *v1.Node                   `json:",omitempty"`
	Slice   *discoveryv1.EndpointSlice `json:",omitempty"`
	Service *v1.Service                `json:",omitempty"`
}

// save writes the files of a sample that has none.
func (w world) save(golden string) {
	w.T.Helper()
	_, err := os.Stat(filepath.Join("testdata", w.name+".cloud.jsonl"))
	if !errors.Is(err, fs.ErrNotExist) {
		return
	}
	cloud, err := w.Cloud.Save()
	w.Must(err)
	w.write(w.name+".cloud.jsonl", cloud)
	w.write(w.name+".cluster.jsonl", w.clusterText())
	w.write(w.name+".golden", []byte(golden))
}

func (w world) write(file string, text []byte) {
	w.T.Helper()
	w.Must(os.WriteFile(filepath.Join("testdata", file), text, 0o644))
}

func (w world) clusterText() []byte {
	w.T.Helper()
	nodes, err := w.Client.CoreV1().Nodes().List(w.T.Context(), metav1.ListOptions{})
	w.Must(err)
	endpointSlices, err := w.Client.DiscoveryV1().EndpointSlices("default").List(w.T.Context(), metav1.ListOptions{})
	w.Must(err)

	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	for _, node := range nodes.Items {
		w.Must(encoder.Encode(savedObject{Node: &node}))
	}
	for _, slice := range endpointSlices.Items {
		w.Must(encoder.Encode(savedObject{Slice: &slice}))
	}
	w.Must(encoder.Encode(savedObject{Service: w.service()}))
	return text.Bytes()
}

// load restores the state that the first release left. No controller runs yet.
func (w world) load() {
	w.T.Helper()
	w.Must(w.Cloud.Load(w.read(w.name + ".cloud.jsonl")))
	w.addSecret()
	for line := range bytes.Lines(w.read(w.name + ".cluster.jsonl")) {
		var object savedObject
		w.Must(json.Unmarshal(line, &object))
		switch {
		case object.Node != nil:
			_, err := w.Client.CoreV1().Nodes().Create(w.T.Context(), object.Node, metav1.CreateOptions{})
			w.Must(err)
		case object.Slice != nil:
			w.SetSlice(object.Slice)
		default:
			w.Create(object.Service)
		}
	}
	// Every bubble starts at the same time, and the saved times must lie in the past.
	time.Sleep(24 * time.Hour)
}
