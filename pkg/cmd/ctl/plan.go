package ctl

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/manifest"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/preview"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/cli/terminal"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

func (a *app) planCommand() *cobra.Command {
	var files []string
	var deleting bool
	cmd := &cobra.Command{
		Use:   "plan [SERVICE...]",
		Short: "Show what the controller would create, change and delete",
		Long: `Shows what the controller would create, change and delete, field by field. It writes nothing.
With -f, it asks the API server for a dry run, which needs the permission to create or patch those Services.

The exit status is 1 if something would change, or a Service has an error.`,
		Example:           "  ccmctl plan -A\n  ccmctl plan -f service.yaml\n  ccmctl plan --delete web",
		ValidArgsFunction: completion(a.serviceNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return a.plan(cmd.Context(), names, files, deleting) },
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "Plan as if this file or folder, or - for standard input, had been applied.")
	cmd.Flags().BoolVar(&deleting, "delete", false, "Plan as if the Services had been deleted.")
	a.controller.offer(cmd.Flags(), "drift-policy", "adoption", "enable-tls-secrets", "sg-batch-size")
	return cmd
}

func (a *app) plan(ctx context.Context, names, files []string, deleting bool) error {
	var s *site
	var services []manifest.Stored
	var err error
	switch {
	case len(files) == 0:
		s, services, err = a.visitServices(ctx, names)
	case len(names) > 0:
		err = errors.New("give either the names of Services or -f, and -f once for each file")
	default:
		s, services, err = a.visitManifests(ctx, files, deleting)
	}
	if err != nil {
		return err
	}
	for i := 0; deleting && i < len(services); i++ {
		services[i].Service = services[i].DeepCopy()
		services[i].DeletionTimestamp = new(metav1.Now())
	}
	plan := preview.Build(ctx, s.reconciler, services, a.counter("Planning Services", len(services)))
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := a.print(plan, func(paint terminal.Palette) { plan.Print(a.out, paint) }); err != nil {
		return err
	}
	if unknown := plan.Unknown(); unknown > 0 {
		return fmt.Errorf("%s could not be planned", terminal.Count(unknown, "Service"))
	}
	return findings(plan.Count(func(s preview.Service) bool { return s.Action != preview.None || s.Failing() }) > 0)
}

// readManifests refuses what kubectl apply would. Of two manifests for one Service, the last counts.
func (a *app) readManifests(files []string) (map[cache.ObjectName]*manifest.Service, error) {
	set, err := manifest.Load(files, a.in, a.defaultNamespace())
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, mistake := range set.Mistakes {
		errs = append(errs, errors.New(terminal.Plain(mistake.Error())))
	}
	sources := map[cache.ObjectName]*manifest.Service{}
	for _, source := range set.Services {
		if a.namespace != "" && source.Namespace != a.namespace {
			errs = append(errs, fmt.Errorf("%s:%d: the namespace is %q, but -n says %q",
				source.File, source.Line("metadata.namespace"), source.Namespace, a.namespace))
		}
		sources[cache.MetaObjectToName(source)] = source
	}
	return sources, errors.Join(errs...)
}

// visitManifests returns the Services of the manifests as they would be after kubectl apply, or with asLive as they are.
func (a *app) visitManifests(ctx context.Context, files []string, asLive bool) (*site, []manifest.Stored, error) {
	sources, err := a.readManifests(files)
	if err != nil {
		return nil, nil, err
	}
	namespace := a.defaultNamespace()
	namespaces := map[string]bool{}
	for name := range sources {
		namespace = name.Namespace
		namespaces[namespace] = true
	}
	if len(namespaces) > 1 {
		namespace = metav1.NamespaceAll
	}
	s, err := a.visit(ctx, namespace)
	if err != nil {
		return nil, nil, err
	}
	var services []manifest.Stored
	for name, source := range sources {
		live := s.view.Service(name)
		service := manifest.Stored{Service: live}
		if !asLive {
			if service, err = source.DryRun(ctx, s.view.Client.CoreV1(), live); err != nil {
				return nil, nil, fmt.Errorf("%s:%d: %w", source.File, source.Line(""), err)
			}
			if err := preview.AssumeEndpoints(ctx, s.view, service.Service, live); err != nil {
				return nil, nil, err
			}
			a.warnOfKept(source, service.Service)
		}
		if service.Service != nil {
			services = append(services, service)
		}
	}
	return s, services, nil
}

func (a *app) warnOfKept(source *manifest.Service, merged *v1.Service) {
	table := annotation.NewTable()
	for _, key := range slices.Sorted(maps.Keys(merged.Annotations)) {
		_, written := source.Annotations[key]
		plain, _ := annotation.CutKind(key)
		if _, ours := table.Lookup(plain); ours && !written && key != annotation.Record {
			a.warn("%s/%s keeps %s: the manifest lacks it, but no earlier manifest set it", merged.Namespace, merged.Name, key)
		}
	}
}
