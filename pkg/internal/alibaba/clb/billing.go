package clb

import (
	"context"
	"strings"
	"time"

	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/alibaba/openapi"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/engine/op"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model"
	"github.com/alicloud-ccm/alicloud-ccm/pkg/internal/model/setting"
)

// A new charge type starts at the next midnight, and no read shows that it was ordered.
// So the order is noted in a tag, which every replica and ccmctl can see, as "due/charge type/bandwidth".
const (
	billingOrderTag = model.OwnTagPrefix + "billing-order"
	dueLayout       = "20060102T1504Z"

	// billingOffset is that of the time zone whose midnight starts a billing day.
	billingOffset = 8 * time.Hour
	// billingSlack is how long after midnight the cloud may take to carry out an order.
	billingSlack = 2 * time.Hour
)

// billingOrder returns the settings of the order that is not yet due, or nil.
func billingOrder(tags map[string]string) setting.Settings {
	fields := strings.Split(tags[billingOrderTag], "/")
	due, err := time.Parse(dueLayout, fields[0])
	if err != nil || len(fields) != 3 || time.Now().After(due) {
		return nil
	}
	order := setting.Settings{setting.ChargeType: fields[1]}
	if fields[2] != "" {
		order[setting.Bandwidth] = fields[2]
	}
	return order
}

// withBillingOrder shows an order that waits as if it had been carried out, so that it is neither repeated nor taken for drift.
func withBillingOrder(settings setting.Settings, tags map[string]string) setting.Settings {
	order := billingOrder(tags)
	if order == nil || order[setting.ChargeType] == settings[setting.ChargeType] {
		return settings
	}
	return settings.With(order)
}

// noteBillingOrder follows an update of the instance, which has sent the given settings.
func (w writer) noteBillingOrder(ctx context.Context, o *op.UpdateInstance, sent setting.Settings) error {
	chargeType := sent[setting.ChargeType]
	unchanged := chargeType == o.Found[setting.ChargeType] && billingOrder(w.instance.Tags) == nil
	if chargeType == "" || unchanged {
		return nil
	}
	const day = 24 * time.Hour
	due := time.Now().UTC().Add(billingOffset).Truncate(day).Add(day - billingOffset + billingSlack)
	order := strings.Join([]string{due.Format(dueLayout), chargeType, sent[setting.Bandwidth]}, "/")
	err := w.retag(ctx, op.Retag{Tags: map[string]string{billingOrderTag: order}})
	if openapi.IsQuota(err) {
		return nil // The order stands. Without room for the tag, audits repeat it until midnight.
	}
	return err
}
