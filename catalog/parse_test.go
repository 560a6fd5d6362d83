package catalog

import (
	"encoding/csv"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const header = "accelerator_type,capacity_type,price_per_hour"

func TestBadFilesAreRefusedWithLineAndColumn(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "line 1: there is no header row",
		"accelerator_type,price_per_hour":  "line 1: the header has no column capacity_type",
		header + ",Price per hour":         "line 1, column price_per_hour: the header has it twice",
		header + `,"note`:                  "line 1, column 4: the heading has a line break, or a stray",
		header + ",regoin":                 `line 1, column "regoin": did you mean region?`,
		header + "\nH100,Spot,NaN":         `line 2, column price_per_hour: "NaN" is not a number`,
		header + "\nH100,Spot,+Inf":        `line 2, column price_per_hour: "+Inf" is not a number`,
		header + "\nH100,Spot,1e99":        "above the limit of 1000",
		header + "\nH100,Spot,0.00":        "is not above zero",
		header + "\nH100,Spot,1e-12":       "is not above zero",
		header + "\nH100,Spot,-2":          "is not above zero",
		header + "\nH100,Spot,€2":          "is not a number",
		header + "\nH100,Spot,\"1,200\"":   `line 2, column price_per_hour: "1,200" is ambiguous: write 1.200 or 1200`,
		header + ",notes\nH100,Spot,1,20,": "line 2, column price_per_hour: 1,20 is ambiguous between commas",
		header + ",notes\nH100,Spot,1,200": "1,200 is ambiguous between commas",
		header + "\nH100,Spot,1.5,x":       "line 2, column 4: the row has more cells",
		header + "\nH100,Spot":             "line 2, column price_per_hour: the row ends before it",
		header + "\nH100,Spot,\"1":         "line 2: extraneous or missing \"",
		header + "\nH100,Reserved,1":       "line 2, column capacity_type",
		header + "\nH100!,Spot,1":          "line 2, column accelerator_type",
		header + ",gpu_count\n,Spot,1,8":   `line 2, column gpu_count: "8" is a count with no accelerator_type`,

		header + ",gpu_count\nH100,Spot,1,1.5":      "not a whole number",
		header + ",vcpus\nH100,Spot,1,-4":           "line 2, column vcpus",
		header + ",available\nH100,Spot,1,maybe":    "line 2, column available",
		header + ",updated\nH100,Spot,1,01/02/2026": "write 2026-02-01 or 2026-01-02",
		header + ",updated\nH100,Spot,1,2026-02-30": "is not a date",
		header + ",meter,region\n,Spot,,region,us":  "line 2, column multiplier",

		"Prices\n\n" + header + "\nA10,OnDemand,1\n# again\na10g,on-demand,2": "line 6, column price_per_hour: line 4 already prices the same thing",
		header + "\nT4,Spot,x\nL4,Spot,y":                                     "is not a number such as 3.95\nline 3",
		header + strings.Repeat("\n", MaxFileSize):                            "larger than the limit of 1 MiB",
	} {
		if err := (File{Name: "modal.csv", Data: []byte(text)}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %q", text, err, want)
		}
	}
	if err := (File{Name: "modl.csv", Data: []byte(header)}).Check(); err == nil || !strings.Contains(err.Error(), "modal.csv") {
		t.Errorf("a misspelt name gave %v", err)
	}
}

// saver writes one table in the ways that people and spreadsheets do.
type saver struct{ *rand.Rand }

func (s saver) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

// table returns random rows, clean and as someone might spell them.
func (s saver) table() (clean, spelt [][]string) {
	clean = [][]string{{"accelerator_type", "gpu_count", "capacity_type", "price_per_hour", "available", "region", "updated"}}
	spelt = [][]string{nil}
	for _, name := range clean[0] {
		spelt[0] = append(spelt[0], s.pick(name, strings.ToUpper(name), " "+strings.ReplaceAll(name, "_", " ")))
	}
	for i := range 1 + s.IntN(6) {
		name, count, region := fmt.Sprint("G", i, "-80GB"), s.pick("", "8"), s.pick("", "us-east-1")
		price := fmt.Sprintf("%d.%02d", s.IntN(200), 1+s.IntN(99))
		date := time.Date(2026, time.Month(1+s.IntN(12)), 13+s.IntN(15), 0, 0, 0, 0, time.UTC)
		yes := s.IntN(2)
		clean = append(clean, []string{name, count, "OnDemand", price, []string{"false", "true"}[yes], region, date.Format(time.DateOnly)})
		spelt = append(spelt, []string{
			s.pick(name, strings.ToLower(name), strings.ReplaceAll(name, "-", " ")), s.pick(count, strings.ReplaceAll(count, "8", "8.0")),
			s.pick("OnDemand", "on-demand", "ON DEMAND "),
			fmt.Sprintf(s.pick("%s", "$%s", "$ %s", "%s\u00a0USD", "%s00", "%sE+00"), strings.Replace(price, ".", s.pick(".", ","), 1)),
			[]string{s.pick("FALSE", "no", "0", "N"), s.pick("TRUE", "yes", "1", "")}[yes], s.pick(region, strings.ToUpper(region)),
			date.Format(s.pick(time.RFC3339, time.DateTime, "2006/1/2", "02.01.2006", "1/2/2006", "2/1/06", "2-Jan-06", "January 2, 2006", "20060102")),
		})
	}
	return clean, spelt
}

func (s saver) save(table [][]string) []byte {
	var text strings.Builder
	writer := csv.NewWriter(&text)
	writer.Comma = rune(s.pick(",", ";", "\t")[0])
	writer.UseCRLF = s.IntN(2) == 0
	text.WriteString(s.pick("", "sep="+string(writer.Comma)+"\n") + s.pick("", "Our 19\" \"prices\", 2026\n\n"))
	order := s.Perm(len(table[0]) + 1)
	for i, cells := range table {
		cells = append(slices.Clone(cells), []string{"Notes", "ask\nfinance; \"soon\", é"}[min(i, 1)])
		shuffled := make([]string, len(cells))
		for from, to := range order {
			shuffled[to] = cells[from]
		}
		filler := [][]string{nil, make([]string, len(cells)), {"# a comment, with; all\tdelimiters", ""}}[s.IntN(3)]
		_ = writer.WriteAll([][]string{shuffled, filler})
	}
	switch s.IntN(4) {
	case 0:
		return []byte("\uFEFF" + text.String())
	case 1:
		data, _ := unicode.UTF16(unicode.Endianness(s.IntN(2) == 0), unicode.UseBOM).NewEncoder().Bytes([]byte(text.String()))
		return data
	default:
		return []byte(text.String())
	}
}

func TestAFileMeansTheSameHoweverItIsSaved(t *testing.T) {
	for seed := range uint64(2000) {
		s := saver{rand.New(rand.NewPCG(seed, 0))}
		clean, spelt := s.table()
		var text strings.Builder
		_ = csv.NewWriter(&text).WriteAll(clean)
		want, wantErr := parseRows(File{Data: []byte(text.String())})
		data := s.save(spelt)
		got, err := parseRows(File{Data: data})
		for i := range min(len(got), len(want)) {
			got[i].line = want[i].line
		}
		if err != nil || wantErr != nil || len(want) != len(clean)-1 || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %q\ngave %+v, %v\nwant %+v, %v", seed, data, got, err, want, wantErr)
		}
	}
}

func FuzzOverride(f *testing.F) {
	for _, card := range builtInFiles() {
		f.Add(card.Data)
	}
	for seed := range uint64(10) {
		s := saver{rand.New(rand.NewPCG(seed, 0))}
		_, spelt := s.table()
		f.Add(s.save(spelt))
	}
	base := New().cards["modal"]
	f.Fuzz(func(t *testing.T, data []byte) {
		changed, err := base.withOverrides(File{Data: data})
		if err != nil {
			if !strings.HasPrefix(err.Error(), "line ") && len(data) <= MaxFileSize {
				t.Fatalf("the error names no line: %v", err)
			}
			return
		}
		for _, r := range changed.rows[max(0, len(changed.rows)-50):] {
			largest := Shape{Accelerator{r.name, min(len(r.name), 1)}, MaxCPU * 1000, MaxBytes, 0}
			for _, offer := range changed.offersIn(changed.machinesFor(largest), largest, Extras{DiskGB: math.MaxInt32, PublicIPv4: true}, r.region) {
				if _, err := ParseRate(offer.Rate.String()); err != nil || offer.Rate < 0 {
					t.Fatalf("%+v has a rate that a claim cannot hold: %v", offer, err)
				}
			}
		}
	})
}

// FuzzRefresh checks that a refresh leaves a valid file valid, and changes no other price.
func FuzzRefresh(f *testing.F) {
	f.Add([]byte("#," + header + ",currency\n1,L4,OnDemand,1,USD\n#N/A,T4,OnDemand,2,\n# \xe9\n"))
	for seed := range uint64(10) {
		s := saver{rand.New(rand.NewPCG(seed, 0))}
		_, spelt := s.table()
		f.Add(s.save(spelt))
	}
	quote := Quote{AcceleratorID: "NVIDIA H200", CapacityType: "OnDemand", Rate: 7_654_321_000}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := File{Name: "runpod.csv", Source: "a test", Data: data}
		if before.Check() != nil {
			return
		}
		before.Doubts()
		after, err := before.Refresh([]Quote{quote}, time.Date(2026, 12, 25, 0, 0, 0, 0, time.UTC))
		if err != nil {
			t.Fatal(err)
		}
		for _, change := range Diff(New(before), New(after)) {
			if !strings.Contains(change.After, quote.Rate.String()) {
				t.Fatalf("the refresh also made the change %+v", change)
			}
		}
	})
}
