//! A monthly cost, from Infracost's JSON.

use std::fmt;

use plangate_expression::as_text;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

/// Sums are decimal, with two places.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cost {
    pub currency: String,
    /// After the apply.
    pub monthly: String,
    /// Null if the report compares with nothing.
    pub change: Option<String>,
}

/// Where a report has its total: that of `breakdown` or `diff`, and that of Infracost 2's `scan`.
const TOTALS: [&str; 2] = ["/totalMonthlyCost", "/summary/total_monthly_cost"];
const CHANGE: &str = "diffTotalMonthlyCost";

fn sum(text: &str) -> Result<f64, String> {
    let number = text.parse::<f64>().ok();
    number
        .filter(|number| number.abs() < 1e15)
        .ok_or_else(|| "a cost in it is not a sum of money".to_owned())
}

fn decimal(number: f64) -> String {
    // Adding zero takes the sign off a negative zero.
    format!("{:.2}", (number * 100.0).round() / 100.0 + 0.0)
}

impl Cost {
    pub fn read(text: &str) -> Result<Self, String> {
        let report: Value = serde_json::from_str(text)
            .map_err(|error| format!("it is not Infracost's JSON: {error}"))?;
        let total = TOTALS.iter().find_map(|place| report.pointer(place)).ok_or(
            "it has neither `totalMonthlyCost` nor `summary.total_monthly_cost`, so its cost is not known",
        )?;
        let currency = report["currency"].as_str().unwrap_or_default();
        if currency.len() != 3 || !currency.bytes().all(|letter| letter.is_ascii_uppercase()) {
            return Err("its currency is not a code such as USD".to_owned());
        }
        let amount = |value: &Value| match value {
            Value::Null => Ok(None),
            value => sum(&as_text(value)).map(Some),
        };
        Ok(Self {
            currency: currency.to_owned(),
            // The total is null if nothing has a price.
            monthly: decimal(amount(total)?.unwrap_or(0.0)),
            change: amount(&report[CHANGE])?.map(decimal),
        })
    }

    /// The total of two reports.
    pub fn plus(self, other: &Self) -> Result<Self, String> {
        if self.currency != other.currency {
            return Err(format!(
                "it is in {}, and another report in {}",
                other.currency, self.currency
            ));
        }
        let add = |one: &str, other: &str| Ok::<_, String>(decimal(sum(one)? + sum(other)?));
        let changes = self.change.as_ref().zip(other.change.as_ref());
        Ok(Self {
            monthly: add(&self.monthly, &other.monthly)?,
            change: changes.map(|(one, other)| add(one, other)).transpose()?,
            currency: self.currency,
        })
    }

    /// With numbers, which a policy can compare.
    pub fn for_policies(&self) -> Value {
        json!({
            "currency": self.currency,
            "monthly": sum(&self.monthly).ok(),
            "change": self.change.as_deref().and_then(|change| sum(change).ok()),
        })
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {} a month", self.monthly, self.currency)?;
        match &self.change {
            Some(change) if change.starts_with('-') => write!(formatter, " ({change})"),
            Some(change) => write!(formatter, " (+{change})"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost(currency: &str, total: Value, change: Value) -> Result<Cost, String> {
        let report = json!({"currency": currency, "totalMonthlyCost": total, "diffTotalMonthlyCost": change});
        Cost::read(&report.to_string())
    }

    #[test]
    fn sums_are_rounded_to_cents_and_reports_add_up() {
        let first = cost("USD", json!("742.6399999999"), json!("-0.001")).unwrap();
        assert_eq!(first.to_string(), "742.64 USD a month (+0.00)");
        let second = cost("USD", Value::Null, json!("-12.5")).unwrap();
        let both = first.plus(&second).unwrap();
        assert_eq!(both.to_string(), "742.64 USD a month (-12.50)");
        assert_eq!(both.for_policies()["change"].as_f64(), Some(-12.5));
        let alone = cost("USD", json!("1"), Value::Null).unwrap();
        assert_eq!(both.plus(&alone).unwrap().change, None);
    }

    #[test]
    fn infracost_2_has_its_total_in_a_summary_and_a_report_with_no_total_is_refused() {
        let read = |report: Value| Cost::read(&report.to_string()).map(|cost| cost.to_string());
        for total in [json!("742.5"), json!(742.5)] {
            let report = json!({"currency": "USD", "summary": {"total_monthly_cost": total}});
            assert_eq!(read(report).unwrap(), "742.50 USD a month");
        }
        assert!(read(json!({"currency": "USD", "summary": {"monthly": "742.5"}})).is_err());
    }

    #[test]
    fn what_is_no_sum_or_no_currency_is_refused() {
        for total in ["NaN", "inf", "a lot"] {
            assert!(cost("USD", json!(total), Value::Null).is_err(), "{total}");
        }
        assert!(cost("<b>", json!("1"), Value::Null).is_err());
        assert!(Cost::read("{}").is_err());
        let [euros, dollars] =
            ["EUR", "USD"].map(|code| cost(code, json!("1"), Value::Null).unwrap());
        assert!(euros.plus(&dollars).is_err());
    }
}
