package lb

import (
	"context"
	"errors"
	"slices"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// updateDespiteUpload makes the changes of listeners that were to share a call with a certificate whose upload failed.
func (e *Engine) updateDespiteUpload(ctx context.Context, state *serviceState, request Request, result *Result) {
	failed := slices.IndexFunc(result.Steps, func(s StepResult) bool { return s.Op == UploadCertificate && s.Err != nil })
	if failed < 0 || ctx.Err() != nil {
		return
	}
	heldUp := map[Port]bool{}
	for _, step := range result.Steps {
		if step.Op == UpdateListener && step.Settings.Has(setting.CertID) && errors.Is(step.Err, ErrSkipped) {
			heldUp[step.Listener.Port] = true
		}
	}
	// With this error, the plan leaves the listeners their certificate.
	state.observed = state.observed.clone()
	state.observed.CertificateErr = result.Steps[failed].Err
	rest := e.choose(state, request, &Result{}).Only(func(s *Step) bool {
		return s.Op == UpdateListener && s.Action == "" && heldUp[s.Listener.Port]
	})
	if len(rest.Steps) > 0 && e.prepare(ctx, request.Hooks, state, rest) == nil {
		result.Steps = append(result.Steps, e.execute(ctx, state, request.Desired, rest)...)
	}
}
