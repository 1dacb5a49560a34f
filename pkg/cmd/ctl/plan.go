package ctl

import (
	"cmp"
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
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/annotation"
)

func (a *app) planCommand() *cobra.Command {
	var files []string
	var deleting bool
	cmd := &cobra.Command{
		Use:   "plan [SERVICE|gateway/NAME...]",
		Short: "Show what the controller would create, change and delete",
		Long: `Shows what the controller would create, change and delete, field by field. It writes nothing.
With -f, it asks the API server for a dry run, which needs the permission to create or patch those objects.
It then also plans each Gateway that their routes, grants and Services bear on.
If the controller runs pvtz, it shows the records in the private zone too, for Services of every type.

The exit status is 1 if something would change, or a Service or Gateway has an error.`,
		Example:           "  ccmctl plan -A\n  ccmctl plan -f service.yaml\n  ccmctl plan --delete web",
		ValidArgsFunction: completion(a.balancerNames),
		RunE:              func(cmd *cobra.Command, names []string) error { return a.plan(cmd.Context(), names, files, deleting) },
	}
	cmd.Flags().StringArrayVarP(&files, "filename", "f", nil, "Plan as if this file or folder, or - for standard input, had been applied.")
	cmd.Flags().BoolVar(&deleting, "delete", false, "Plan as if the Services and Gateways had been deleted.")
	a.controller.offer(cmd.Flags(), "drift-policy", "adoption", "enable-tls-secrets", "sg-batch-size", "controllers")
	return cmd
}

func (a *app) plan(ctx context.Context, names, files []string, deleting bool) error {
	var s *site
	var services []manifest.Stored
	var err error
	switch {
	case len(files) == 0:
		s, services, err = a.visitPlanned(ctx, names)
	case len(names) > 0:
		err = errors.New("give either the names of Services or -f, and -f once for each file")
	default:
		s, services, err = a.visitManifests(ctx, files, deleting)
	}
	if err != nil {
		return err
	}
	for i := 0; deleting && i < len(services); i++ {
		if len(files) > 0 && standin.Is(services[i].Service) {
			continue // The files may have only its routes.
		}
		services[i].Service = services[i].DeepCopy()
		services[i].DeletionTimestamp = new(metav1.Now())
	}
	plan := preview.Build(ctx, s.reconciler, services, a.counter("Planning Services", len(services)))
	if a.controller.publishesNames() {
		plan.PrivateZone, err = a.planZone(ctx, s, services, zoneQuestion{named: len(names) > 0, applied: len(files) > 0, deleted: deleting})
	}
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	if err := a.print(plan, func(paint terminal.Palette) { plan.Print(a.out, paint) }); err != nil {
		return err
	}
	if unknown := plan.Unknown(); unknown > 0 {
		return fmt.Errorf("%s could not be planned", terminal.Count(unknown, "Service"))
	}
	zone := cmp.Or(plan.PrivateZone, &preview.Zone{})
	if zone.Error != "" {
		return errors.New("the private zone could not be planned")
	}
	return findings(zone.NeedsAttention() || plan.Count(func(s preview.Service) bool { return s.Action != preview.None || s.Failing() }) > 0)
}

func refuseMistakes(mistakes []manifest.Mistake) error {
	var errs []error
	for _, mistake := range mistakes {
		errs = append(errs, errors.New(terminal.Plain(mistake.Error())))
	}
	return errors.Join(errs...)
}

// checkNamespace refuses an object of another namespace than that of -n.
func (a *app) checkNamespace(namespace string, place manifest.Place) error {
	if a.namespace == "" || namespace == "" || namespace == a.namespace {
		return nil
	}
	return fmt.Errorf("%s:%d: the namespace is %q, but -n says %q", place.File, place.Line("metadata.namespace"), namespace, a.namespace)
}

// readManifests refuses what kubectl apply would. Of two manifests for one Service, the last counts.
func (a *app) readManifests(files []string) (*manifest.Set, map[cache.ObjectName]*manifest.Service, error) {
	set, err := manifest.Load(files, a.in, a.defaultNamespace())
	if err != nil {
		return nil, nil, err
	}
	errs := []error{refuseMistakes(set.Mistakes)}
	sources := map[cache.ObjectName]*manifest.Service{}
	for _, source := range set.Services {
		errs = append(errs, a.checkNamespace(source.Namespace, source.Place))
		sources[cache.MetaObjectToName(source)] = source
	}
	return set, sources, errors.Join(errs...)
}

// visitManifests returns the Services of the manifests as they would be after kubectl apply, or for a deletion as they are.
// It adds the stand-ins of the Gateways that the manifests bear on, as those would be afterwards.
func (a *app) visitManifests(ctx context.Context, files []string, deleting bool) (*site, []manifest.Stored, error) {
	set, sources, err := a.readManifests(files)
	if err != nil {
		return nil, nil, err
	}
	if err := a.open(ctx); err != nil {
		return nil, nil, err
	}
	gateways, err := a.applyToGateways(ctx, set, deleting)
	if err != nil {
		return nil, nil, err
	}
	s, err := a.visit(ctx, a.namespaceOf(sources), gateways)
	if err != nil {
		return nil, nil, err
	}
	var services []manifest.Stored
	standIns := s.gateways.Stored(s.view, s.gateways.chosen)
	for name, source := range sources {
		service := manifest.Stored{Service: s.view.Service(name)}
		if !deleting {
			if service, err = a.dryRun(ctx, s, source); err != nil {
				return nil, nil, err
			}
		}
		if service.Service == nil {
			continue
		}
		services = append(services, service)
		if s.gateways.leadsTo(name) {
			if err := preview.AssumeBackend(s.view, standIns, service, deleting); err != nil {
				return nil, nil, err
			}
		}
	}
	return s, append(services, standIns...), nil
}

// namespaceOf is the one that has all the Services, or "" if there are several.
func (a *app) namespaceOf(sources map[cache.ObjectName]*manifest.Service) string {
	namespace := a.defaultNamespace()
	namespaces := map[string]bool{}
	for name := range sources {
		namespace = name.Namespace
		namespaces[namespace] = true
	}
	if len(namespaces) > 1 {
		return metav1.NamespaceAll
	}
	return namespace
}

// dryRun returns a Service as it would be after kubectl apply, and gives the site the endpoints that it would have.
func (a *app) dryRun(ctx context.Context, s *site, source *manifest.Service) (manifest.Stored, error) {
	live := s.view.Service(cache.MetaObjectToName(source))
	service, err := source.DryRun(ctx, s.view.Client.CoreV1(), live)
	if err != nil {
		return service, fmt.Errorf("%s:%d: %w", source.File, source.Line(""), err)
	}
	a.warnOfKept(source, service.Service)
	return service, preview.AssumeEndpoints(ctx, s.view, service.Service, live)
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
