package aws

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ssm"
	"github.com/aws/aws-sdk-go-v2/service/ssm/types"
	apitypes "k8s.io/apimachinery/pkg/types"

	"github.com/nebula-gitops/nebula/providers"
)

// parameterFolder returns the path of a claim's parameters, or of an install's if ref has no claim.
// One instance cannot read another's: the path cannot be guessed, and the instances' role cannot list.
func parameterFolder(ref providers.Ref) string {
	return strings.TrimSuffix("/nebula/"+ref.Install+"/"+string(ref.Claim), "/")
}

func reportParameter(ref providers.Ref) string { return parameterFolder(ref) + "/report" }

func partParameter(ref providers.Ref, index int) string {
	return parameterFolder(ref) + "/" + strconv.Itoa(index)
}

// readParameter returns nil if there is no such parameter. It decrypts nothing.
func (r *region) readParameter(ctx context.Context, name string) (*types.Parameter, error) {
	if err := r.pace.reads.wait(ctx, lookupPatience); err != nil {
		return nil, err
	}
	reply, err := r.ssm.GetParameter(ctx, &ssm.GetParameterInput{Name: &name})
	if codeOf(err) == "ParameterNotFound" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return reply.Parameter, nil
}

// readReport returns a claim's report, which has no stage if there is none.
func (r *region) readReport(ctx context.Context, ref providers.Ref) (report, error) {
	askedAt := r.clock.Now()
	parameter, err := r.readParameter(ctx, reportParameter(ref))
	if err != nil || parameter == nil {
		return report{}, err
	}
	found := parseReport(sdk.ToString(parameter.Value))
	found.writtenAt = sdk.ToTime(parameter.LastModifiedDate)
	found.readAt = askedAt
	return found, nil
}

// findReport tells a report that was not written yet from one that was deleted. The boot script deletes the workload
// between its first report and the container's start, so a workload with no report belongs to a machine that has run nothing.
func (r *region) findReport(ctx context.Context, ref providers.Ref) (last report, unwritten bool, err error) {
	last, err = r.readReport(ctx, ref)
	if err != nil || last.stage != "" {
		return last, false, err
	}
	workload, err := r.readParameter(ctx, partParameter(ref, 0))
	if err != nil {
		return report{}, false, err
	}
	if workload != nil {
		return report{}, true, nil
	}
	// The script may have done both since the first read.
	last, err = r.readReport(ctx, ref)
	return last, false, err
}

// lastReport returns the report of a machine that is off or shutting down. If none was written, it writes stageAbandoned.
// The script may still be running, but of its stageStarted and this report only the first is stored.
func (r *region) lastReport(ctx context.Context, ref providers.Ref) (report, error) {
	last, unwritten, err := r.findReport(ctx, ref)
	if err != nil || !unwritten {
		return last, err
	}
	if err := r.pace.reportWrites.wait(ctx, lookupPatience); err != nil {
		return report{}, err
	}
	_, err = r.ssm.PutParameter(ctx, &ssm.PutParameterInput{
		Name:  new(reportParameter(ref)),
		Value: new(string(stageAbandoned)),
		Type:  types.ParameterTypeString,
	})
	if err == nil {
		return report{stage: stageAbandoned}, nil
	}
	if codeOf(err) != "ParameterAlreadyExists" {
		return report{}, err
	}

	last, err = r.readReport(ctx, ref)
	if err == nil && last.stage == "" {
		return report{}, errors.New("Parameter Store does not show the instance's report yet")
	}
	return last, err
}

// storeWorkload writes the parts of a packed workload that are not stored yet.
// It books all their turns at once, or in a burst every launch would begin and none would finish.
func (r *region) storeWorkload(ctx context.Context, l *launch) error {
	missing := len(l.parts) - l.done.partsStored
	if missing == 0 {
		return nil
	}
	turns, err := r.pace.workloadWrites.book(ctx, missing, launchPatience)
	if err != nil {
		return err
	}
	for _, turn := range turns {
		if err := r.pace.workloadWrites.await(ctx, turn); err != nil {
			return err
		}
		_, err := r.ssm.PutParameter(ctx, &ssm.PutParameterInput{
			Name:      new(partParameter(l.ref, l.done.partsStored)),
			Value:     &l.parts[l.done.partsStored],
			Type:      types.ParameterTypeSecureString,
			Overwrite: new(true),
			// This outlasts the machine's tags.
			Description: new(string(l.ref.Pod)),
		})
		if err != nil {
			return err
		}
		l.done.partsStored++
	}
	return nil
}

func (r *region) deleteParameters(ctx context.Context, ref providers.Ref) error {
	if err := r.pace.deletes.wait(ctx, cleanupPatience); err != nil {
		return err
	}
	names := []string{reportParameter(ref)}
	for i := range maxParts {
		names = append(names, partParameter(ref, i))
	}
	_, err := r.ssm.DeleteParameters(ctx, &ssm.DeleteParametersInput{Names: names})
	return err
}

// claimFolder is what Parameter Store says of a claim's parameters without reading them.
type claimFolder struct {
	ref providers.Ref
	// reportedAt is zero if there is no report.
	reportedAt time.Time
}

// claimFolders returns an install's folders.
func (r *region) claimFolders(ctx context.Context, install string) ([]claimFolder, error) {
	request := &ssm.DescribeParametersInput{
		MaxResults: new(int32(50)),
		ParameterFilters: []types.ParameterStringFilter{
			{Key: new("Path"), Option: new("Recursive"), Values: []string{parameterFolder(providers.Ref{Install: install})}},
		},
	}
	var parameters []types.ParameterMetadata
	err := eachPage(ctx, r.ssm.DescribeParameters, request, &request.NextToken, func(page *ssm.DescribeParametersOutput) *string {
		parameters = append(parameters, page.Parameters...)
		return page.NextToken
	})

	folders := map[apitypes.UID]claimFolder{}
	for _, parameter := range parameters {
		name := sdk.ToString(parameter.Name)
		claim := apitypes.UID(path.Base(path.Dir(name)))
		folder := folders[claim]
		pod := cmp.Or(folder.ref.Pod, apitypes.UID(sdk.ToString(parameter.Description)))
		folder.ref = providers.Ref{Install: install, Claim: claim, Pod: pod, Region: r.name, Account: r.id}
		if name == reportParameter(folder.ref) {
			folder.reportedAt = sdk.ToTime(parameter.LastModifiedDate)
		}
		folders[claim] = folder
	}
	return slices.Collect(maps.Values(folders)), err
}
