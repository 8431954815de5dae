package pricing

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tracefold/tracefold/internal/rules/usage"
)

// A price file gives prices for 10^fileScale units, unless a line says otherwise.
const fileScale = 6

// priceLine is what follows the keyword "price".
type priceLine struct {
	// price is for one unit.
	price usage.Decimal
	// statesScale says that the line spells out how many units the price is for.
	statesScale bool
	keys        []string
}

var (
	// amount matches dollars as people write them, and perhaps the number of units that they are for.
	amount = regexp.MustCompile(`(?i)(?:^|[\s\pZ:=])(?:(?:US)?\$|USD)?[\s\pZ]*` +
		`([-+]?[.,]?\d(?:[\d.,]*\d)?\.?(?:e[-+]?\d+)?)` +
		`[\s\pZ]*(?:\$|USD)?(?:(?:[\s\pZ]*/[\s\pZ]*|[\s\pZ]+per[\s\pZ]+)(\w+)(?:[\s\pZ]+(?:tokens|units))?)?` +
		`(?:$|[\s\pZ,:])`)
	// scales gives the power of ten for each way to say how many units a price is for.
	scales = map[string]int{
		"token": 0, "unit": 0, "1": 0, "1k": 3, "k": 3, "1000": 3, "thousand": 3,
		"1m": 6, "m": 6, "mtok": 6, "1000000": 6, "million": 6,
	}
	// thousandsComma matches a number whose comma may be either a decimal point or a separator of thousands.
	thousandsComma = regexp.MustCompile(`^[1-9]\d{0,2},\d{3}$`)
	// plainKey matches the keys that need no quotation marks.
	plainKey = regexp.MustCompile(`^[\pL_][\pL\pN_.:/-]*$`)
	// fillers are words of a sentence about a price. Taken for keys, they would hide what the line really says.
	fillers = []string{"per", "million", "thousand", "cents", "cent", "eur", "euro", "euros", "gbp", "cny", "k", "m"}
)

// parsePriceLine reads an amount with usage keys either before or after it.
func parsePriceLine(text string) (priceLine, error) {
	number, scaleWord, keys, err := splitPriceLine(text)
	if err != nil {
		return priceLine{}, err
	}
	if thousandsComma.MatchString(number) {
		return priceLine{}, fmt.Errorf("%s is ambiguous; write it with a decimal point or without the comma", number)
	}
	price, ok := usage.ParseDecimal(strings.Replace(number, ",", ".", 1))
	if !ok || price.Negative() {
		return priceLine{}, fmt.Errorf("%.40s must be a number that is not negative, written like 1200.5", number)
	}
	scale, statesScale := scales[strings.ToLower(scaleWord)]
	if scaleWord == "" {
		scale = fileScale
	} else if !statesScale {
		return priceLine{}, fmt.Errorf("a price is per unit, per thousand or per million, not per %.40s", scaleWord)
	}
	line := priceLine{price: price.Scaled(-scale), statesScale: statesScale}
	for _, word := range listWords(keys) {
		if word == "and" || word == "for" {
			continue
		}
		key, err := keyInFile(word)
		if err != nil {
			return priceLine{}, err
		}
		line.keys = append(line.keys, key)
	}
	if line.keys == nil {
		return priceLine{}, errPriceForm
	}
	return line, nil
}

var errPriceForm = errors.New(`must be "price DOLLARS KEY…", with the US dollars for a million units written like 2.5`)

func splitPriceLine(text string) (number, scale, keys string, err error) {
	// The usual form needs no search, which keeps the shipped prices quick to read.
	number, keys = cutWord(text)
	next, _ := cutWord(keys)
	if _, ok := usage.ParseDecimal(number); ok && slices.Contains(usualKeys, next) {
		return number, "", keys, nil
	}
	found := amount.FindStringSubmatchIndex(text)
	if found == nil {
		return "", "", "", errPriceForm
	}
	before, after := strings.Trim(text[:found[0]], " \t:="), strings.TrimSpace(text[found[1]:])
	if before != "" && after != "" {
		return "", "", "", errPriceForm
	}
	if found[4] >= 0 {
		scale = text[found[4]:found[5]]
	}
	return text[found[2]:found[3]], scale, before + after, nil
}

// keyInFile returns the usage key that a word stands for. A quoted one is taken letter for letter.
func keyInFile(word string) (string, error) {
	if slices.Contains(usualKeys, word) {
		return word, nil
	}
	if key, quoted := unquote(word); quoted {
		return key, nil
	}
	key, err := usageKey(word)
	if !plainKey.MatchString(word) || slices.Contains(fillers, strings.ToLower(word)) {
		err = fmt.Errorf("%.100q does not look like a usage key, and a line has one price in US dollars", word)
	}
	if err != nil {
		return "", fmt.Errorf("%w; put it in quotes if your clients send such a key", err)
	}
	return key, nil
}

// looksPerToken reports whether a price for one token is so low that it was surely not meant for a million.
// The cheapest real tokens cost over ten times this limit for a million, and nearly all cost less than it for one.
func looksPerToken(price usage.Decimal) bool {
	const limit = 0.0001
	perMillion, _ := strconv.ParseFloat(price.Scaled(fileScale).String(), 64)
	return perMillion > 0 && perMillion <= limit
}

// CheckScale refuses a price file in which a price for one token stands where that for a million belongs.
func CheckScale(data []byte) error {
	text, isJSON, err := ListText(data)
	if isJSON || err != nil {
		return err
	}
	for _, line := range fileLines(text) {
		if line.keyword != "price" {
			continue
		}
		parsed, _ := parsePriceLine(line.rest)
		if !parsed.statesScale && looksPerToken(parsed.price) {
			typed := parsed.price.Scaled(fileScale)
			return fmt.Errorf(`line %d: price: %s is very little for a million units; write %s, or "%[2]s per unit", `+
				`or "%[2]s per million" if that is right`, line.number, typed, typed.Scaled(fileScale))
		}
	}
	return nil
}
