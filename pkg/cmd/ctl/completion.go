package ctl

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/kube/standin"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/source/gateways"
)

const completionTimeout = 3 * time.Second

func (a *app) addCompletions(root *cobra.Command) {
	fixed := func(values ...string) cobra.CompletionFunc {
		return cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	}
	completions := map[string]cobra.CompletionFunc{
		"output": fixed("text", "json"), "network": fixed("public", "vpc"), "to": fixed("nlb", "clb"),
		"drift-policy": fixed("repair", "report"), "adoption": fixed("conservative", "complete"),
		"context": completion(a.contextNames), "namespace": completion(a.namespaceNames),
	}
	for flag, complete := range completions {
		for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
			_ = cmd.RegisterFlagCompletionFunc(flag, complete) // It fails where a command lacks the flag, or inherits it.
		}
	}
	// For an unknown shell cobra would print its help and succeed, and a start-up file would run that text.
	root.InitDefaultCompletionCmd()
	if cmd, _, err := root.Find([]string{"completion"}); err == nil {
		cmd.RunE = func(*cobra.Command, []string) error {
			return errors.New("name a shell: bash, zsh, fish or powershell (see ccmctl completion --help)")
		}
	}
}

// completion offers nothing on an error, as a shell has no place to show one.
func completion(list func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		names, _ := list(ctx)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

func (a *app) contextNames(context.Context) ([]string, error) {
	raw, err := a.clientConfig().RawConfig()
	return slices.Sorted(maps.Keys(raw.Contexts)), err
}

func (a *app) namespaceNames(ctx context.Context) ([]string, error) {
	if err := a.connectCluster(); err != nil {
		return nil, err
	}
	list, err := a.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, namespace := range list.Items {
		names = append(names, namespace.Name)
	}
	return names, nil
}

func (a *app) serviceNames(ctx context.Context) ([]string, error) {
	if err := a.connectCluster(); err != nil {
		return nil, err
	}
	list, err := a.client.CoreV1().Services(a.defaultNamespace()).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, service := range list.Items {
		if service.Spec.Type == v1.ServiceTypeLoadBalancer {
			names = append(names, service.Name)
		}
	}
	return names, nil
}

// balancerNames is serviceNames with the Gateways that have an NLB of ours.
func (a *app) balancerNames(ctx context.Context) ([]string, error) {
	names, err := a.serviceNames(ctx)
	if err != nil {
		return nil, err
	}
	list, err := a.gateways.Gateways(a.defaultNamespace()).List(ctx, metav1.ListOptions{})
	for i := 0; err == nil && i < len(list.Items); i++ {
		if gateway := &list.Items[i]; gateways.Serves(gateway, nil) {
			names = append(names, standin.Name(cache.MetaObjectToName(gateway)).Name)
		}
	}
	return names, unlessHidden(err)
}
